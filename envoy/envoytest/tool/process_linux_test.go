//go:build !short

package tool

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

func TestAChildDiesWithAParentThatIsKilled(t *testing.T) {
	if dir := os.Getenv("TOOL_TEST_PARENT"); dir != "" {
		m, err := StartMemcached(dir)
		testkit.Must(t, err)
		fmt.Println(m.Addr)
		<-m.Ended()
		return
	}
	dir := t.TempDir()
	parent := &Process{
		Path: os.Args[0], Args: []string{"-test.run", t.Name()},
		Env: []string{"TOOL_TEST_PARENT=" + dir}, LogFile: filepath.Join(dir, "parent.log"),
	}
	parent.Ready = func() bool { return Accepts(strings.TrimSpace(parent.Log())) }
	testkit.Must(t, parent.Start())
	parent.Kill()
	testkit.Eventually(t, "memcached to die with its parent", func() bool { return !parent.Ready() })
}
