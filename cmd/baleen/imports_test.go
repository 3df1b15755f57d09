package main

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

const module = "github.com/baleen-xdp/baleen/"

// groups are those of docs/architecture.md, lowest first. Each name is a folder of internal.
var groups = [][]string{
	{"added", "capture", "duration", "escape", "memory", "packet", "retry", "source", "topk", "verdict", "warning"},
	{"regex"},
	{"bpfasm", "ir", "lang"},
	{"service"},
	{"compiler"},
	{"kernel"},
	{"control", "guard", "inspect"},
	{"cli"},
	{"dev"},
}

// bans are imports that the order would allow. A path stands for everything below it too.
var bans = []struct {
	from, to []string
	why      string
}{
	{
		[]string{"internal/kernel", "internal/control", "internal/inspect", "internal/cli"},
		[]string{"internal/compiler/backend", "internal/compiler/lower", "internal/compiler/opt"},
		"package compiler is the way into its stages",
	},
	{[]string{"internal/kernel"}, []string{"internal/compiler"}, "the kernel's packages load programs, wherever they come from"},
	{[]string{"internal/service"}, []string{"internal/lang"}, "a service knows nothing of how a policy is spelled"},
	{[]string{"internal/cli"}, []string{"internal/kernel", "internal/bpfasm", "github.com/cilium/ebpf"}, "cli holds only flags and printing"},
}

func loadImports(t *testing.T, pattern string) []*packages.Package {
	t.Helper()
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps}, pattern)
	if err != nil || len(loaded) == 0 {
		t.Fatalf("found %d packages for %s: %v", len(loaded), pattern, err)
	}
	return loaded
}

func within(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool {
		return strings.HasPrefix(strings.TrimPrefix(path, module)+"/", folder+"/")
	})
}

// groupOf is -1 for a package that is in none.
func groupOf(path string) int {
	return slices.IndexFunc(groups, func(group []string) bool {
		return slices.ContainsFunc(group, func(name string) bool { return within(path, "internal/"+name) })
	})
}

func TestImportsPointDownward(t *testing.T) {
	for _, pkg := range loadImports(t, module+"internal/...") {
		if strings.HasSuffix(pkg.PkgPath, "test") { // helpers, like net/http/httptest
			continue
		}
		own := groupOf(pkg.PkgPath)
		if own < 0 {
			t.Errorf("%s is in no group: add it here and to docs/architecture.md", pkg.PkgPath)
			continue
		}
		for imported := range pkg.Imports {
			if groupOf(imported) > own {
				t.Errorf("%s, of group %d, imports %s, of group %d", pkg.PkgPath, own, imported, groupOf(imported))
			}
			for _, ban := range bans {
				if within(pkg.PkgPath, ban.from...) && within(imported, ban.to...) {
					t.Errorf("%s imports %s, but %s", pkg.PkgPath, imported, ban.why)
				}
			}
		}
	}
}

func TestProductsLeaveOutWhatTheyDoNotNeed(t *testing.T) {
	for root, unwanted := range map[string][]string{
		"filter":     {"yaml", "github.com/cilium/ebpf", "internal/dev/"},
		"rex":        {"yaml", "internal/dev/"},
		"client":     {module + "internal/", "huma"},
		"cmd/baleen": {"internal/dev/"},
	} {
		for pkg := range packages.Postorder(loadImports(t, module+root)) {
			if slices.ContainsFunc(unwanted, func(part string) bool { return strings.Contains(pkg.PkgPath, part) }) {
				t.Errorf("%s reaches %s", root, pkg.PkgPath)
			}
		}
	}
}
