package policy

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
)

func TestThousandsOfIncludedFilesKeepTheirOrder(t *testing.T) {
	files := make([]Included, progressStep+100)
	for i := range files {
		files[i] = Included{fmt.Sprintf("%d.yaml", i), fmt.Appendf(nil, "routes: [{name: r%d, match: udp, profile: open}]", i)}
	}
	parse := func() (*Policy, error) {
		return Parse(t.Context(), "policy.yaml", []byte("version: 1\ninclude: ['*.yaml']\nprofiles: {open: {default: pass}}"),
			Options{Include: func(_, _ string) ([]Included, error) { return files, nil }})
	}
	p, err := parse()
	if err != nil {
		t.Fatal(err)
	}
	if len(p.Routes) != len(files) {
		t.Fatalf("%d routes from %d files", len(p.Routes), len(files))
	}
	for i, route := range p.Routes {
		if route.Name.Text != fmt.Sprint("r", i) {
			t.Fatalf("route %d is %s", i, route.Name.Text)
		}
	}

	var want []string
	for _, bad := range []struct {
		at   int
		text string
	}{{1, "rotes: []"}, {progressStep - 1, "routes: ["}, {progressStep, ""}, {len(files) - 1, "version: 2"}} {
		files[bad.at].Content, want = []byte(bad.text), append(want, files[bad.at].Name)
	}
	_, err = parse()
	if got := regexp.MustCompile(`(?m)^\d+\.yaml`).FindAllString(fmt.Sprint(err), -1); !slices.Equal(got, want) {
		t.Errorf("the mistakes are in %v, want %v:\n%v", got, want, err)
	}
}
