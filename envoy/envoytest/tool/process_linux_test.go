package tool

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestAChildDiesWithAParentThatIsKilled(t *testing.T) {
	if dir := os.Getenv("TOOL_TEST_PARENT"); dir != "" {
		m, err := StartMemcached(dir)
		must(t, err)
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
	must(t, parent.Start())
	parent.Kill()
	for deadline := time.Now().Add(patience); parent.Ready(); time.Sleep(probeEvery) {
		if time.Now().After(deadline) {
			t.Fatal("memcached outlived its parent")
		}
	}
}
