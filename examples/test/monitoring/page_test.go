//go:build !short

package monitoring

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// A tab is a real Chromium in which every name under .test is this machine,
// and no other name resolves.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func newTab(t *testing.T) tab {
	t.Helper()
	chromium, err := tool.Find("chromium")
	testkit.Must(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.NoSandbox, chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return tab{t, ctx}
}

func (b tab) open(url string) {
	b.t.Helper()
	testkit.Must(b.t, chromedp.Do(b.ctx, chromedp.Navigate(url)))
}

func evaluate[T any](b tab, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	testkit.Must(b.t, err)
	return value
}

// await waits until the text of an element, with its spaces merged, holds part.
func (b tab) await(selector, part string) {
	b.t.Helper()
	var text string
	defer func() {
		if b.t.Failed() {
			b.t.Logf("%s shows: %s", selector, text)
		}
	}()
	testkit.EventuallyWithin(b.t, time.Minute, selector+" to show "+part, func() bool {
		// An error means that the tab is between pages.
		text, _ = chromedp.Run(b.ctx, chromedp.Evaluate[string](fmt.Sprintf("document.querySelector(%q).innerText", selector)))
		return strings.Contains(strings.Join(strings.Fields(text), " "), part)
	})
}

func TestThePageShowsTrafficKeysPoliciesAndTrouble(t *testing.T) {
	const markup = `<img/src=x/onerror=alert(1)>`
	s, b := newEnv(t, 1, stack.NewKey("cron", "acme"), stack.NewKey(markup, "<b>bold</b>")), newTab(t)
	console := chromedp.Console(b.ctx)
	b.open("http://" + s.Replicas[0].Admin)
	b.await("#health", "serving")
	b.await("#policies", "api default key 10 / 1h key first-request")
	b.await("#nodes", s.Memcached[0].Addr)

	s.expect("cron", statuses{200: 10, 429: 5})
	s.expect(markup, statuses{200: 4})
	b.await("#top", "cron acme 15 5 10 of 10 api.key "+markup+" <b>bold</b> 4 0 4 of 10 api.key")
	if n := evaluate[int](b, `document.querySelectorAll("#top img, #top b").length`); n != 0 {
		t.Errorf("ids became %d elements", n)
	}
	bars := evaluate[[]int](b, `[...document.querySelectorAll(".bar")].map((bar) => Math.round(10 * bar.firstChild.offsetWidth / bar.offsetWidth))`)
	if !slices.Equal(bars, []int{10, 4}) {
		t.Errorf("the bars are %v tenths full, want 10 and 4", bars)
	}
	testkit.Eventually(t, "the chart to draw both outcomes", func() bool {
		return evaluate[bool](b, `["allowed", "limited"].every((name) => document.querySelector("#plot ." + name)?.getBoundingClientRect().height > 1)`)
	})

	// An id that is being copied stays selected while its row changes.
	evaluate[bool](b, `getSelection().selectAllChildren(document.querySelector("#top .id")), true`)
	s.command(0, "block", "cron")
	b.await("#top", "blocked")
	if selected := evaluate[string](b, `getSelection().toString()`); selected != "cron" {
		t.Errorf("the selection became %q", selected)
	}

	s.Memcached[0].Kill()
	testkit.Must(t, s.WriteFile(stack.KeysFile, "keys: [oops"))
	b.await("#nodes", "down")
	b.await("#problems", "The keys file is rejected")

	// A script error or anything that the content policy stopped would come first.
	evaluate[bool](b, `console.log("the end"), true`)
	for message, err := range console {
		testkit.Must(t, err)
		if message.Text == "the end" {
			break
		}
		t.Errorf("the console says: %s", message)
	}

	s.Replicas[0].Kill()
	b.await("#health", "no answer")
}

func TestOnAnotherAddressAPersonOpensThePageWithTheToken(t *testing.T) {
	s, b := newEnv(t, 1, stack.NewKey("cron", "acme")), newTab(t)
	replica := s.Replicas[0]
	_, port, err := net.SplitHostPort(replica.Admin)
	testkit.Must(t, err)
	replica.Args[slices.Index(replica.Args, replica.Admin)] = "0.0.0.0:" + port
	testkit.Must(t, replica.Restart())

	if status := testkit.Get(t, "http://"+replica.Admin).Status; status != http.StatusUnauthorized {
		t.Errorf("with no token the page gives %d", status)
	}

	b.open("http://anyone:" + s.AdminToken + "@cupo.test:" + port)
	b.await("#policies", "first-request")
	// The browser now repeats the password by itself, which must change nothing.
	evaluate[bool](b, `fetch(location.origin + "/api/block?key=cron", {method: "POST"}).then((r) => { document.body.innerText = "got " + r.status }), true`)
	b.await("body", "got 401")
}

func TestAnotherSitesPageGetsNothing(t *testing.T) {
	s, b := newEnv(t, 1, stack.NewKey("cron", "acme")), newTab(t)
	admin := "http://" + s.Replicas[0].Admin
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><a href=%q>status</a><p></p><script>
			const image = Object.assign(new Image(), {src: "%[1]s/icon.svg"});
			Promise.allSettled([fetch("%[1]s/api/top"), fetch("%[1]s/metrics", {mode: "no-cors"}), image.decode()])
				.then((all) => { document.querySelector("p").innerText = all.map((one) => one.status).join(" ") });
			</script>`, admin)
	}))
	defer other.Close()

	b.open(other.URL)
	b.await("p", "rejected rejected rejected")
	evaluate[bool](b, `document.querySelector("a").click(), true`)
	b.await("#health", "serving")

	// This is what a page sees once its own name has been pointed at loopback.
	b.open(strings.Replace(admin, "127.0.0.1", "rebound.test", 1) + "/api/top")
	b.await("body", "ask for localhost")
}
