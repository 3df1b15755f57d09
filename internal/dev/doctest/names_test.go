package doctest

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

var (
	packageSection = regexp.MustCompile(`(?ms)^## Packages$.*?^## `)
	packageCell    = regexp.MustCompile(`(?m)^\|[^|\n]*\|([^|\n]*)\|`)
	goFileName     = regexp.MustCompile("`([\\w/]+\\.go)`")
)

// goFiles returns the paths of the Go files that the go command would see.
func goFiles(t *testing.T, tree fs.FS) (files []string) {
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (isHidden(name) || entry.Name() == "testdata"):
			return fs.SkipDir
		case path.Ext(name) == ".go":
			files = append(files, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// listedPackages returns the second column of the table of packages.
func listedPackages(architecture string) (names []string) {
	for _, cell := range packageCell.FindAllStringSubmatch(packageSection.FindString(architecture), -1) {
		for _, span := range codeSpan.FindAllString(cell[1], -1) {
			names = append(names, strings.Trim(span, "`"))
		}
	}
	return names
}

// packageTableFaults compares the table with the packages under internal. A row also covers the packages below its own.
func packageTableFaults(t *testing.T, tree fs.FS) (faults []string) {
	listed := listedPackages(readPages(t, tree)["docs/architecture.md"])
	packages := map[string]bool{}
	for _, file := range goFiles(t, tree) {
		if name, isInternal := strings.CutPrefix(path.Dir(file), "internal/"); isInternal {
			packages[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(packages)) {
		if !slices.ContainsFunc(listed, func(row string) bool { return strings.HasPrefix(name+"/", row+"/") }) {
			faults = append(faults, name+" has no row")
		}
	}
	for _, row := range listed {
		if _, err := fs.Stat(tree, path.Join("internal", row)); err != nil {
			faults = append(faults, row+" does not exist")
		}
	}
	return faults
}

// missingGoFiles returns the Go files that a page names and the tree lacks, as "PAGE: NAME". A name may leave out leading folders.
func missingGoFiles(t *testing.T, tree fs.FS) (missing []string) {
	files := goFiles(t, tree)
	for name, page := range readPages(t, tree) {
		for _, match := range goFileName.FindAllStringSubmatch(page, -1) {
			if !slices.ContainsFunc(files, func(file string) bool { return strings.HasSuffix("/"+file, "/"+match[1]) }) {
				missing = append(missing, name+": "+match[1])
			}
		}
	}
	slices.Sort(missing)
	return missing
}

func TestPackageTableMatchesTheTree(t *testing.T) {
	for _, fault := range packageTableFaults(t, os.DirFS(testbed.Root(t, "."))) {
		t.Error("docs/architecture.md:", fault)
	}
}

func TestNamedGoFilesExist(t *testing.T) {
	for _, missing := range missingGoFiles(t, os.DirFS(testbed.Root(t, "."))) {
		t.Error(missing)
	}
}

// This reads whole files, since the path is as useless to a reader in a code block as in prose.
func TestPagesNameNoFolderBesideTheRepository(t *testing.T) {
	tree := os.DirFS(testbed.Root(t, "."))
	for name := range readPages(t, tree) {
		text, err := fs.ReadFile(tree, name)
		if err != nil {
			t.Fatal(err)
		}
		if strings.Contains(string(text), "../shared") {
			t.Errorf("%s names ../shared, which a clone does not have", name)
		}
	}
}

func TestStaleNamesAreFound(t *testing.T) {
	tree := fstest.MapFS{
		"docs/architecture.md": {Data: []byte("## Packages\n| 0 | `ir`, `gone` | Not `irk` |\n## Files\n| 1 | `irk` | `table/trie.go`, `rie.go` |")},

		"internal/ir/table/trie.go":    {},
		"internal/irk/irk.go":          {},
		"internal/irk/testdata/old.go": {},
	}
	if got, want := packageTableFaults(t, tree), []string{"irk has no row", "gone does not exist"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := missingGoFiles(t, tree), []string{"docs/architecture.md: rie.go"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
