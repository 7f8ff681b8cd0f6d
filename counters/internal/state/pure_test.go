package state

import (
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"slices"
	"testing"
)

// None of these gives a clock, a lock, a random number or I/O, as the package uses them.
var pureImports = []string{"bytes", "cmp", "encoding/binary", "errors", "hash/crc32", "maps", "math", "math/bits", "slices", "sort", "unsafe"}

func TestThePackageHasNoClockLockOrIO(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil || len(pkg.GoFiles) == 0 {
		t.Fatalf("found the files %q, %v", pkg.GoFiles, err)
	}
	for _, path := range pkg.Imports {
		if !slices.Contains(pureImports, path) {
			t.Errorf("it imports %s", path)
		}
	}
	files := token.NewFileSet()
	for _, name := range pkg.GoFiles {
		file, err := parser.ParseFile(files, name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(node ast.Node) bool {
			switch node.(type) {
			case *ast.GoStmt, *ast.ChanType, *ast.SelectStmt:
				t.Errorf("%s: it uses a goroutine or a channel", files.Position(node.Pos()))
			}
			return true
		})
	}
}
