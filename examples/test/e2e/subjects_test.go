//go:build !short

package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/bradfitz/gomemcache/memcache"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

func TestEachValueOfAHeaderHasItsCounterAndRequestsWithoutItShareOne(t *testing.T) {
	t.Parallel()
	s := features(t)
	c, long := as(t, s, freshKey()), strings.Repeat("x", 255)
	for _, user := range []string{"ana", "ana maría", "ana,maría", long, long + "y"} {
		c.with("X-User", user).allows(2, "/subjects/header")
	}
	as(t, s, freshKey()).with("X-User", "ana").allows(0, "/subjects/header")

	c.allows(2, "/subjects/header")
	as(t, s, freshKey()).allows(0, "/subjects/header")
}

func TestAListOfSubjectsCountsEachCombination(t *testing.T) {
	t.Parallel()
	s, keys := features(t), freshAccount()
	c := as(t, s, keys[0])
	c.allows(2, "/subjects/orders/17")
	c.allows(0, "/subjects/orders/%317/?again")
	c.allows(2, "/subjects/orders/18")
	as(t, s, keys[1]).allows(0, "/subjects/orders/17")
	as(t, s, freshKey()).allows(2, "/subjects/orders/17")

	c.allows(2, "/subjects/method")
	c.spend(2, http.MethodPut, "/subjects/method")
	as(t, s, keys[1]).allows(2, "/subjects/method")

	c.get("/subjects/unmatched").want(200).wantNoLimits()
}

func TestAGlobalLimitIsSharedByEveryone(t *testing.T) {
	t.Parallel()
	s := features(t)
	as(t, s, freshKey()).get("/subjects/global").want(200)
	as(t, s, freshKey()).allows(1, "/subjects/global")
}

func TestARefusalByOneOfTwoUnrelatedLimitsChargesNeither(t *testing.T) {
	t.Parallel()
	s, office := features(t), freshAddress()
	first, second := as(t, s, freshKey()), as(t, s, freshKey())
	for _, n := range []int{5, 0, 0} {
		first.with("X-Forwarded-For", office).allows(n, "/unrelated").wantRefusal(5)
	}
	for _, n := range []int{3, 0, 0} {
		second.with("X-Forwarded-For", office).allows(n, "/unrelated").wantRefusal(8)
	}
	second.with("X-Forwarded-For", freshAddress()).allows(2, "/unrelated").wantRefusal(5)
}

func TestBehindALoadBalancerTheAddressIsTheOneThatItAppended(t *testing.T) {
	t.Parallel()
	c, address := anonymous(t, features(t)), freshAddress()
	from := func(forwardedFor string) caller { return c.with("X-Forwarded-For", forwardedFor) }
	from(address).allows(2, "/login")
	from(freshAddress()+", "+address).with("X-Envoy-External-Address", freshAddress()).allows(0, "/login")
	from("::ffff:"+address).allows(0, "/login")
	from(address+", "+freshAddress()).allows(2, "/login")

	from("2001:db8:0:1::1").allows(2, "/login")
	from("2001:db8:0:1:ffff::2").allows(0, "/login")
	from("2001:db8:0:2::1").allows(2, "/login")

	// What is not an address must not buy a counter of its own.
	from("junk").allows(2, "/login")
	from("other junk").allows(0, "/login")
}

func TestALimitsOverridesExemptRaiseAndBan(t *testing.T) {
	t.Parallel()
	c := anonymous(t, features(t))
	c.with("X-Forwarded-For", "203.0.113.9").spend(5, http.MethodGet, "/login").wantNoLimits()
	c.with("X-Forwarded-For", "203.0.113.200").get("/login").want(403).wantNoLimits()
	c.with("X-Forwarded-For", "203.0.113.201").allows(3, "/login").wantRefusal(3)
}

// dump returns the name and value of every item in a memcached.
func dump(t *testing.T, addr string) map[string]string {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	testkit.Must(t, err)
	defer conn.Close()
	_, err = fmt.Fprint(conn, "lru_crawler metadump hash\r\n")
	testkit.Must(t, err)
	items, client := map[string]string{}, memcache.New(addr)
	client.Timeout = testkit.Timeout
	defer client.Close()
	for lines := bufio.NewScanner(conn); lines.Scan() && lines.Text() != "END"; {
		field, ok := strings.CutPrefix(strings.Fields(lines.Text())[0], "key=")
		if !ok {
			t.Fatalf("memcached said %q", lines.Text())
		}
		name, err := url.PathUnescape(field)
		testkit.Must(t, err)
		item, err := client.Get(name)
		testkit.Must(t, err)
		items[name] = string(item.Value)
	}
	return items
}

func TestSecretsAndHeaderSubjectsAreKeptNowhereAndA401MakesNoCounter(t *testing.T) {
	t.Parallel()
	good, bad := key("good", "acme", ""), key("bad", "", "")
	const session = "s3cret-session"
	s := ownStack(t, stack.Options{Keys: stack.KeysYAML(good), Flags: []string{"--log-level", "debug"}, Config: `
default: api
policies:
  api:
    algorithm: sliding
    limits:
      - {name: key, per: key, limit: 5, window: 1h}
      - {name: session, per: "header:x-session", limit: 1, window: 1h}
`})
	before := len(dump(t, s.Memcached[0].Addr))
	refused := as(t, s, bad).with("X-Session", session).get("/").want(401)
	if items := dump(t, s.Memcached[0].Addr); len(items) != before {
		t.Errorf("a 401 left %q", items)
	}
	limited := as(t, s, good).with("X-Session", session).allows(1, "/?token="+good.Secret)
	limited.wantLogged(s, logLine{Refusal: refusal{"good", "api", "session", "limited"}})

	items := dump(t, s.Memcached[0].Addr)
	if len(items) == before {
		t.Fatal("nothing was counted in memcached")
	}
	metrics, err := s.Replicas[0].Get("/metrics")
	testkit.Must(t, err)
	top, err := s.Replicas[0].Command(t.Context(), "top")
	testkit.Must(t, err)
	for place, text := range map[string]string{
		"memcached": fmt.Sprint(items), "the metrics": metrics, "cupo top": top, "cupo's log": s.Replicas[0].Log(),
		"the access log": s.Envoy.Log(), "a refusal": fmt.Sprint(refused.header, refused.body, limited.header, limited.body),
	} {
		if strings.Contains(text, "s3cret") {
			t.Errorf("a secret is in %s:\n%s", place, text)
		}
	}

	for i := range 200 {
		as(t, s, []stack.Key{good, key(fmt.Sprint("made-up", i), "", "")}[i%2]).with("X-Session", fmt.Sprint(i)).get(fmt.Sprint("/", i))
		if i == 20 { // by now each outcome has been met
			metrics, err = s.Replicas[0].Get("/metrics")
			testkit.Must(t, err)
		}
	}
	later, err := s.Replicas[0].Get("/metrics")
	testkit.Must(t, err)
	if was, is := strings.Count(metrics, "\ncupo_"), strings.Count(later, "\ncupo_"); was != is {
		t.Errorf("more subjects took the metrics from %d series to %d", was, is)
	}
}
