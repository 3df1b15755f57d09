package main

import (
	"go/ast"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// Checking types from source finds code that assumes Linux or amd64, in a fraction of the time of a cross build.
func TestCompilesForOtherSystems(t *testing.T) {
	testbed.Slow(t)
	for _, target := range []struct{ os, arch string }{{"linux", "arm64"}, {"windows", "amd64"}, {"darwin", "arm64"}} {
		t.Run(target.os+"-"+target.arch, func(t *testing.T) {
			roots, err := packages.Load(&packages.Config{
				Mode: packages.LoadAllSyntax | packages.NeedModule,
				Env:  append(os.Environ(), "CGO_ENABLED=0", "GOOS="+target.os, "GOARCH="+target.arch),
			}, ".")
			if err != nil {
				t.Fatal(err)
			}
			for pkg := range packages.Postorder(roots) {
				for _, err := range pkg.Errors {
					t.Error(err)
				}
				if pkg.Module != nil && pkg.Module.Main {
					wantFunctionBodies(t, pkg)
				}
			}
		})
	}
}

// wantFunctionBodies reports what the type checker lets by: a function whose assembly is for another processor.
func wantFunctionBodies(t *testing.T, pkg *packages.Package) {
	t.Helper()
	if slices.ContainsFunc(pkg.OtherFiles, func(name string) bool { return strings.HasSuffix(name, ".s") }) {
		return
	}
	for _, file := range pkg.Syntax {
		for _, declaration := range file.Decls {
			if function, ok := declaration.(*ast.FuncDecl); ok && function.Body == nil {
				t.Errorf("%s: %s has no body", pkg.Fset.Position(function.Pos()), function.Name)
			}
		}
	}
}
