package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz/keys"
)

func TestKeysAddedAtOnceAreAllKept(t *testing.T) {
	dir := t.TempDir()
	file, link := filepath.Join(dir, "keys.yaml"), filepath.Join(t.TempDir(), "link.yaml")
	testkit.Must(t, os.Symlink(file, link))
	secrets := make([]string, 18)
	var all sync.WaitGroup
	for i := range secrets {
		all.Go(func() {
			// Three names for one file, which does not exist yet.
			out, err := exec.CommandContext(t.Context(), "cupo", "keys", "add", fmt.Sprint("key-", i), "--keys", []string{file, link, dir}[i%3]).CombinedOutput()
			if secrets[i] = strings.TrimSpace(string(out)); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	all.Wait()
	set, err := keys.Load(file)
	testkit.Must(t, err)
	for i, secret := range secrets {
		if key, _ := set.Find(keys.DigestOf(secret)); key == nil || key.ID != fmt.Sprint("key-", i) {
			t.Errorf("key-%d was lost", i)
		}
	}
}

func TestAKilledEditLosesNothingAndBlocksNobody(t *testing.T) {
	dir := t.TempDir()
	var text strings.Builder
	text.WriteString("keys:\n")
	for i := range 2000 {
		fmt.Fprintf(&text, "  - {id: old-%d, sha256: %s}\n", i, keys.DigestOf(fmt.Sprint(i)))
	}
	testkit.WriteFile(t, filepath.Join(dir, "keys.yaml"), text.String())
	files := func() int {
		entries, _ := os.ReadDir(dir)
		return len(entries)
	}
	for round := range 5 {
		victim := exec.CommandContext(t.Context(), "cupo", "keys", "add", fmt.Sprint("killed-", round), "--keys", dir)
		testkit.Must(t, victim.Start())
		// The worst moment is when its new file has just appeared. A busy machine may miss that.
		for deadline := time.Now().Add(time.Second); files() == 1 && time.Now().Before(deadline); {
			time.Sleep(50 * time.Microsecond)
		}
		_ = victim.Process.Kill()
		_ = victim.Wait()
		if set, err := keys.Load(dir); err != nil || set.Len() < 2000+round {
			t.Fatal(err)
		}
		if out, err := exec.CommandContext(t.Context(), "cupo", "keys", "add", fmt.Sprint("next-", round), "--keys", dir).CombinedOutput(); err != nil || files() != 1 {
			t.Fatalf("%v, %d files: %s", err, files(), out)
		}
	}
}
