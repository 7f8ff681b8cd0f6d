package simulation_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestPlantedBugsAreCaught builds the simulation against a copy of one source file with a
// bug in it, and expects it to fail. With -short it checks only that each bug can be planted.
func TestPlantedBugsAreCaught(t *testing.T) {
	for _, bug := range []struct{ name, file, right, wrong, complaint string }{
		{
			"a write sent twice", "../../commit.go",
			"if c.inDoubt {",
			"if c.inDoubt = false; c.inDoubt {",
			"counted twice",
		},
		{
			"a merge that adds", "../state/merge.go",
			"return theirs, theirs.withoutExpiredHits(now).used > ours.withoutExpiredHits(now).used",
			"if ours.algorithm != Sliding { theirs.used += ours.used }; return theirs, true",
			"counted twice",
		},
		{
			"a merge that ignores the ledger", "../state/merge.go",
			"ours.addFrom(theirs, weLack, now, limit)",
			"_ = theirs",
			"a count was lost",
		},
		{
			"a request that is given up on and not refunded", "../../take.go",
			"l.refund(t.ops)\n",
			"\n",
			"counted twice",
		},
		{
			"a compaction that loses the entries' results", "../state/format.go",
			"it.results.recent(previous.Written)",
			"nil",
			"failed without cause",
		},
		{
			"a window that ends early", "../state/counter.go",
			"return now + l.Window",
			"return now + l.Window - 600",
			"too many",
		},
		{
			"a node that is not refilled", "../../repair.go",
			"ids = append(ids, e.id)",
			"_ = e",
			"a count was lost",
		},
	} {
		t.Run(bug.name, func(t *testing.T) {
			source, err := os.ReadFile(bug.file)
			if n := strings.Count(string(source), bug.right); err != nil || n != 1 {
				t.Fatalf("%s has %q %d times, %v; plant the bug where that code is now", bug.file, bug.right, n, err)
			}
			if !testing.Short() {
				output := runSeedsWith(t, bug.file, strings.Replace(string(source), bug.right, bug.wrong, 1))
				caught := regexp.MustCompile(`seed \d+ broke a guarantee: .*` + bug.complaint + `.*`).FindString(output)
				if caught == "" {
					t.Fatalf("want a seed to fail with %q, got:\n%s", bug.complaint, output)
				}
				t.Log(caught)
			}
		})
	}
}

// runSeedsWith runs TestSeeds as if the file held source, and returns its output.
func runSeedsWith(t *testing.T, file, source string) string {
	t.Helper()
	write := func(name string, content []byte) string {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {file: write("planted.go", []byte(source))}})
	if err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), "go", "test", "-overlay", write("overlay.json", overlay), "-vet=off", "-count=1", "-run", "^TestSeeds$", ".")
	output, err := command.CombinedOutput()
	if err == nil {
		t.Fatal("every seed passed")
	}
	return string(output)
}
