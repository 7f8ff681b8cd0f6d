package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestMain puts this test binary on PATH as cupo, for scripts and for tests
// that start it as a process.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"cupo": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true})
}
