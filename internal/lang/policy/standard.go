package policy

import (
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/source"
)

//go:embed std/*.yaml
var standardFiles embed.FS

// standardPrefix can begin no name of a user's profile.
const standardPrefix = "std/"

// StandardProfiles returns the YAML of each profile that comes with Baleen, by the name that a route gives it.
func StandardProfiles() map[string]string {
	texts := map[string]string{}
	paths, _ := fs.Glob(standardFiles, standardPrefix+"*") // the pattern is valid
	for _, path := range paths {
		text, _ := standardFiles.ReadFile(path) // it is embedded
		texts[strings.TrimSuffix(path, ".yaml")] = string(text)
	}
	return texts
}

// standardProfile reads one when the first route names it.
func (l *loader) standardProfile(name source.Snippet) *Profile {
	all := StandardProfiles()
	text, exists := all[name.Text]
	if !exists {
		hint := "`baleen profile list` shows them"
		if closest := source.Closest(name.Text, slices.Sorted(maps.Keys(all))); closest != "" {
			hint = fmt.Sprintf("did you mean %q?", closest)
		}
		l.fail(faultAt(name, hint, "no standard profile is named %q", source.Abbreviate(name.Text)))
		return nil
	}
	root, err := parseYAML(l.ctx, &source.File{Name: name.Text, Text: text})
	if err != nil {
		l.fail(err)
		return nil
	}
	profile := &Profile{Name: name}
	l.profile(profile, root)
	l.profiles[name.Text], l.policy.Profiles = profile, append(l.policy.Profiles, profile)
	return profile
}
