package checks

import (
	"go/token"
	"go/types"
	"slices"
	"strings"
	"testing"
)

// layers lists, for each package of the library, all that it may import of the module.
var layers = map[string][]string{
	"backend":            nil,
	"internal/queue":     nil,
	"internal/batch":     nil,
	"internal/deadlock":  nil,
	"internal/goroutine": nil,
	"internal/rule":      {"internal/queue"},
	"internal/watchdog":  {"internal/queue"},
	"internal/adaptive":  {"internal/rule"},
	"internal/sched":     {"internal/queue", "internal/rule"},
	"internal/engine":    {"backend", "internal/batch", "internal/deadlock", "internal/goroutine", "internal/queue", "internal/rule", "internal/sched"},
}

func importsOf(t *testing.T, pkg string) []string {
	return strings.Fields(goTool(t, "list", "-f", `{{join .Imports " "}}`, pkg))
}

func TestImportsRunOneWay(t *testing.T) {
	for pkg, allowed := range layers {
		for _, path := range importsOf(t, "./"+pkg) {
			if own, ok := strings.CutPrefix(path, module+"/"); path == module || ok && !slices.Contains(allowed, own) {
				t.Errorf("%s imports %s", pkg, path)
			}
		}
	}
	for _, path := range importsOf(t, "./cmd/...") {
		if strings.HasPrefix(path, module+"/internal/") && path != module+"/internal/watchdog" { // which is no part of the limiter
			t.Errorf("the command imports %s, and not the library's public API", path)
		}
	}
}

func TestTheSchedulerAndTheRulesHaveNoLockOrContext(t *testing.T) {
	for _, pkg := range []string{"./internal/sched", "./internal/rule", "./internal/adaptive"} {
		for _, path := range importsOf(t, pkg) {
			if path == "context" || strings.HasPrefix(path, "sync") {
				t.Errorf("%s imports %s", pkg, path)
			}
		}
	}
}

func TestNoTypeOwnsTooMuch(t *testing.T) {
	const maxFields, maxMethods = 25, 50
	fset := token.NewFileSet()
	imports := newImporter(t, fset)
	for path := range strings.FieldsSeq(goTool(t, "list", "./...")) {
		pkg := typeCheck(t, fset, imports, path)
		for _, name := range pkg.Scope().Names() {
			o, ok := pkg.Scope().Lookup(name).(*types.TypeName)
			if !ok {
				continue
			}
			if n := fieldsOf(o.Type()); n > maxFields {
				t.Errorf("%s.%s has %d fields", path, name, n)
			}
			if n := types.NewMethodSet(types.NewPointer(o.Type())).Len(); n > maxMethods {
				t.Errorf("%s.%s has %d methods", path, name, n)
			}
		}
	}
}

// fieldsOf counts the fields of embedded structs as t's own.
func fieldsOf(t types.Type) (n int) {
	if p, ok := t.(*types.Pointer); ok {
		t = p.Elem()
	}
	if s, ok := t.Underlying().(*types.Struct); ok {
		for f := range s.Fields() {
			if f.Embedded() {
				n += max(fieldsOf(f.Type()), 1)
			} else {
				n++
			}
		}
	}
	return n
}

func TestOnlyTheStandardLibraryIsImported(t *testing.T) {
	for path := range strings.FieldsSeq(goTool(t, "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".", "./httplimit")) {
		if !strings.HasPrefix(path, module) {
			t.Errorf("the limiter or httplimit imports %s", path)
		}
	}
}
