package lookup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

const secret, token = "hunter2-hunter2", "the-backends-token"

func serve(t testing.TB, send Send, log io.Writer, handler http.HandlerFunc) keys.Directory {
	t.Helper()
	server := httptest.NewServer(handler)
	config := Config{URL: server.URL + "/keys?password=in-the-url", Token: token, Send: send, TTL: time.Hour, Timeout: time.Minute}
	client := New(config, anyAnswer, slog.New(slog.NewTextHandler(log, nil)))
	t.Cleanup(server.Close)
	t.Cleanup(client.Close)
	return keys.Directory{Lookup: client}
}

func TestALookupIsAPostWithTheToken(t *testing.T) {
	for send, body := range map[Send]string{
		SendSHA256: `{"sha256":"` + keys.DigestOf(secret).String() + `"}`,
		SendSecret: `{"secret":"` + secret + `"}`,
	} {
		directory := serve(t, send, io.Discard, func(w http.ResponseWriter, r *http.Request) {
			sent, _ := io.ReadAll(r.Body)
			got := fmt.Sprint(r.Method, r.Header["Authorization"], r.Header["Content-Type"], r.Header["Idempotency-Key"], string(sent))
			if want := "POST[Bearer " + token + "] [application/json] []" + body; got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			fmt.Fprint(w, `{"id": 42, "account": "acme", "expires": null, "account_settings": {"plan": "pro"}}`)
		})
		key, err := directory.Identify(t.Context(), secret, keys.Source{}, time.Now())
		if err != nil || key.ID != "42" || key.Plan != "pro" || directory.ByID("42") != key || len(directory.OfAccount("acme")) != 1 {
			t.Errorf("got %+v, %v", key, err)
		}
	}
}

func TestABadReplyIsNeitherAPassNorA401AndLeaksNothing(t *testing.T) {
	var redirected atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { redirected.Store(true) }))
	defer elsewhere.Close()
	for _, reply := range []struct {
		status     int
		body, want string
	}{
		{500, secret, "answered 500"},
		{401, "", "check token_file"},
		{204, "", "answered 204"},
		{307, "", "redirects are not followed"},
		{200, "", "not JSON"},
		{200, "id: a", "not JSON"},
		{200, "null", "empty"},
		{200, "{}", `"id" is missing`},
		{200, `{"id": ""}`, "id is empty"},
		{200, `[{"id": "a"}]`, "found a list"},
		{200, `{"id": "a\r\nx-admin: 1"}`, "line break"},
		{200, `{"id": "a", "disabled": true}`, `unknown field "disabled"`},
		{200, `{"id": "a", "sha256": "` + keys.DigestOf("other").String() + `"}`, "not the one that was asked about"},
		{200, `{"id": "a", "expires": "` + secret + `"}`, "repeats a secret"},
		{200, `{"id": "a", "` + token + `": 1}`, "repeats a secret"},
		{200, `{"id": "a"}` + strings.Repeat(" ", maxReply), "larger than 64 KiB"},
		{0, "", "EOF"},
	} {
		var log bytes.Buffer
		directory := serve(t, SendSecret, &log, func(w http.ResponseWriter, _ *http.Request) {
			if reply.status == 0 {
				panic(http.ErrAbortHandler)
			}
			w.Header().Set("Location", elsewhere.URL)
			w.WriteHeader(reply.status)
			fmt.Fprint(w, reply.body)
		})
		_, err := directory.Identify(t.Context(), secret, keys.Source{}, time.Now())
		if err == nil || errors.Is(err, keys.ErrUnknown) || !strings.Contains(err.Error(), reply.want) || log.Len() == 0 {
			t.Fatalf("%d %.40s: got %v, want %s in the log", reply.status, reply.body, err, reply.want)
		}
		for _, hidden := range []string{secret, token, "in-the-url"} {
			if strings.Contains(err.Error()+log.String(), hidden) {
				t.Errorf("%s is in %v or %s", hidden, err, &log)
			}
		}
	}
	if redirected.Load() {
		t.Error("a redirect was followed")
	}
}

func BenchmarkIdentifyCached(b *testing.B) {
	directory := serve(b, SendSHA256, io.Discard, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"id": "a"}`) })
	now := time.Now()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := directory.Identify(b.Context(), secret, keys.Source{}, now); err != nil {
			b.Fatal(err)
		}
	}
}
