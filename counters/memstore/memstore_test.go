package memstore_test

import (
	"errors"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memstore"
)

// The suite that every counters.Store must pass is in package counters.

func wantValue(t *testing.T, server *memstore.Server, want string) {
	t.Helper()
	if got, err := server.Connect(nil).Get("item"); err != nil || string(got.Value) != want {
		t.Errorf("read %q, %v; want %q", got.Value, err, want)
	}
}

func TestAValueEndsWithItsLifeWhichNoAppendProlongs(t *testing.T) {
	now := time.Now()
	server := memstore.NewServer("node", func() time.Time { return now })
	conn := server.Connect(nil)
	_, _, swapErr := conn.Swap("item", counters.Write{Value: []byte("one"), Life: time.Minute})
	now = now.Add(time.Minute - 1)
	if _, _, err := conn.Append("item", []byte("+")); err != nil || swapErr != nil {
		t.Fatal(swapErr, err)
	}
	wantValue(t, server, "one+")
	now = now.Add(1)
	wantValue(t, server, "")
}

func TestAHeldWriteArrivesLaterUnlessTheServerRestarted(t *testing.T) {
	for restart, want := range map[bool]string{false: "late", true: ""} {
		server, errHeld := memstore.NewServer("node", time.Now), errors.New("held up")
		var arrive func()
		conn := server.Connect(func(_ memstore.Command, _ string, deliver func()) error {
			arrive = deliver
			return errHeld
		})
		if _, _, err := conn.Swap("item", counters.Write{Value: []byte("late")}); !errors.Is(err, errHeld) {
			t.Fatalf("got %v, want the hook's error", err)
		}
		if _, err := conn.Get("item"); !errors.Is(err, counters.ErrNotSent) {
			t.Errorf("after the hook's error: got %v, want ErrNotSent", err)
		}
		wantValue(t, server, "")
		if restart {
			server.Restart()
		}
		arrive()
		wantValue(t, server, want)
	}
}
