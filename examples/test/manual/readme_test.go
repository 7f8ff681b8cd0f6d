//go:build !short

package manual

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

var (
	curlLine   = regexp.MustCompile(`(?m)^  curl .*$`)
	statusLine = regexp.MustCompile(`HTTP/1.1 (\d+)`)
	address    = regexp.MustCompile(`127\.0\.0\.1:\d+`)
	// What differs from one run to the next.
	varying = regexp.MustCompile(`req_[\w-]+|(reset: |after: |after":)\d+|\r`)
)

func TestMakeRunDoesWhatTheREADMEShows(t *testing.T) {
	run := &tool.Process{Path: "make", Args: []string{"run"}, Dir: root, LogFile: filepath.Join(t.TempDir(), "log")}
	testkit.Must(t, run.Start())
	defer run.Kill()
	testkit.EventuallyWithin(t, 2*time.Minute, "make run to build and start", func() bool { return strings.Contains(run.Log(), "Ctrl-C") })
	printed := run.Log()

	replies := shell(t, ".", strings.Join(curlLine.FindAllString(printed, -1), "\n"))
	var statuses []string
	for _, found := range statusLine.FindAllStringSubmatch(replies, -1) {
		statuses = append(statuses, found[1])
	}
	if !slices.Equal(statuses, []string{"200", "401", "429"}) {
		t.Errorf("the printed commands gave %v:\n%s", statuses, replies)
	}
	for line := range strings.Lines(testkit.CodeBlocks(t, root+"/README.md", "text")[0]) {
		line = varying.ReplaceAllString(strings.TrimSpace(line), "")
		if !strings.HasPrefix(line, "$") && !strings.Contains(varying.ReplaceAllString(replies, ""), line) {
			t.Errorf("the README shows %q, and the replies were:\n%s", line, replies)
		}
	}

	testkit.Must(t, run.Signal(syscall.SIGTERM))
	<-run.Ended()
	for _, addr := range address.FindAllString(printed, -1) {
		if tool.Accepts(addr) {
			t.Errorf("%s is still served", addr)
		}
	}
}

func TestTheREADMEsPolicyLoads(t *testing.T) {
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "cupo.yaml"), testkit.CodeBlocks(t, root+"/README.md", "yaml")[0])
	shell(t, dir, "cupo check")
}
