// Package checks keeps the docs and api.txt true to the code, and the module in shape.
package checks

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const (
	root   = "../.."
	module = "github.com/atmost/atmost"
)

func goTool(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = root, t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v", strings.Join(args, " "), err)
	}
	return strings.TrimSpace(string(out))
}

func newImporter(t *testing.T, fset *token.FileSet) types.Importer {
	exports := map[string]string{}
	for line := range strings.Lines(goTool(t, "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "./...", "expvar", "log/slog")) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	return importer.ForCompiler(fset, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
}

// typeCheck reads a package from its source, which unlike its export data has
// every private type.
func typeCheck(t *testing.T, fset *token.FileSet, imports types.Importer, path string) *types.Package {
	t.Helper()
	var files []*ast.File
	for name := range strings.Lines(goTool(t, "list", "-f", "{{range .GoFiles}}{{$.Dir}}/{{.}}\n{{end}}", path)) {
		file, err := parser.ParseFile(fset, strings.TrimSpace(name), nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	pkg, err := (&types.Config{Importer: imports}).Check(path, fset, files, nil)
	if err != nil {
		t.Fatal(err)
	}
	return pkg
}
