// Package doctest checks the Markdown files of the repository.
package doctest

import (
	"fmt"
	"io/fs"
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
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors returns the names that GitHub gives to the headings of a page.
func anchors(page string) (names []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		name := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if seen[name] == 0 {
			names = append(names, name)
		} else {
			names = append(names, fmt.Sprint(name, "-", seen[name]))
		}
		seen[name]++
	}
	return names
}

func isHidden(name string) bool { return name != "." && strings.HasPrefix(path.Base(name), ".") }

// readPages returns each Markdown file without its code blocks, by path.
func readPages(t *testing.T, tree fs.FS) map[string]string {
	pages := map[string]string{}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && isHidden(name):
			return fs.SkipDir
		case path.Ext(name) != ".md":
			return nil
		}
		text, err := fs.ReadFile(tree, name)
		pages[name] = codeBlock.ReplaceAllString(string(text), "")
		return err
	})
	if err != nil || len(pages) == 0 {
		t.Fatalf("read %d pages: %v", len(pages), err)
	}
	return pages
}

// brokenLinks returns the relative links that lead to no file or no heading, as "PAGE: TARGET".
func brokenLinks(t *testing.T, tree fs.FS) (broken []string) {
	pages := readPages(t, tree)
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(page, ""), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			target := name
			file, anchor, hasAnchor := strings.Cut(match[1], "#")
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			_, err := fs.Stat(tree, target)
			if err != nil || hasAnchor && !slices.Contains(anchors(pages[target]), anchor) {
				broken = append(broken, name+": "+match[1])
			}
		}
	}
	slices.Sort(broken)
	return broken
}

func TestLinksResolve(t *testing.T) {
	for _, broken := range brokenLinks(t, os.DirFS(testbed.Root(t, "."))) {
		t.Error(broken)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	got := brokenLinks(t, fstest.MapFS{
		"README.md": {Data: []byte("[a](docs/a.md#tls-and-check) [b](docs/a.md#comment) [c](docs/b.md) [d](docs) [e](https://example.org/x)")},
		"docs/a.md": {Data: []byte("# TLS, and `check`\n## Limits\n## Limits\n```\n# comment\n[f](code)\n```\n" +
			"`[a](span)` [g](#limits-1) [h](#limits-2) [i](../README.md) [j](../../outside)")},
	})
	want := []string{"README.md: docs/a.md#comment", "README.md: docs/b.md", "docs/a.md: #limits-2", "docs/a.md: ../../outside"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
