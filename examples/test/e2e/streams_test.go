//go:build !short

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

func behind(t *testing.T, api http.Handler) *stack.Stack {
	t.Helper()
	upstream := httptest.NewServer(api)
	t.Cleanup(upstream.Close)
	return ownStack(t, stack.Options{
		Config: hourlyWith("1"), Keys: stack.KeysYAML(keyOnItsOwn), Envoy: envoytest.Options{Upstream: upstream.Listener.Addr().String()},
	})
}

func TestAWebSocketWorksAndIsChecked(t *testing.T) {
	t.Parallel()
	s := behind(t, websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }))
	config, err := websocket.NewConfig("ws://"+s.Envoy.Addr+"/chat", s.URL())
	testkit.Must(t, err)
	config.Header.Set("X-API-Key", keyOnItsOwn.Secret)
	conn, err := config.DialContext(t.Context())
	testkit.Must(t, err)
	defer conn.Close()
	var echoed string
	testkit.Must(t, websocket.Message.Send(conn, "hola"))
	if testkit.Must(t, websocket.Message.Receive(conn, &echoed)); echoed != "hola" {
		t.Errorf("got %q back", echoed)
	}

	upgrading := func(c caller) caller { return c.with("Connection", "Upgrade").with("Upgrade", "websocket") }
	upgrading(anonymous(t, s)).get("/chat").want(401)
	upgrading(as(t, s, keyOnItsOwn)).get("/chat").wantRefusal(1)
}

func TestAnEventStreamOutlastsEnvoysDefaultTimeoutAndIsChecked(t *testing.T) {
	t.Parallel()
	const events = 17 // one a second; the default is 15 s
	s := behind(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		ticks := time.Tick(time.Second)
		for n := range events {
			<-ticks
			fmt.Fprintf(w, "data: %d\n\n", n)
			w.(http.Flusher).Flush()
		}
	}))
	c := as(t, s, keyOnItsOwn)
	if got := c.get("/events").want(200, "RateLimit-Remaining: 0"); strings.Count(got.body, "data:") != events {
		t.Errorf("the stream was cut: %s", got)
	}
	c.get("/events").wantRefusal(1)
}
