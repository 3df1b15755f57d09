package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

const jsonSchemaFile = "schema/policy.schema.json"

type jsonSchemaPart struct {
	Properties, Definitions map[string]jsonSchemaPart
	Items                   *jsonSchemaPart
	Enum                    []any
}

func readJSONSchema(t *testing.T) map[string]jsonSchemaPart {
	t.Helper()
	var root jsonSchemaPart
	data, err := os.ReadFile(testbed.Root(t, jsonSchemaFile))
	if err == nil {
		err = json.Unmarshal(data, &root)
	}
	if err != nil {
		t.Fatal(err)
	}
	root.Definitions["policy"] = root
	return root.Definitions
}

func jsonSchemaValidator(t *testing.T) func(text string) error {
	t.Helper()
	compiled, err := jsonschema.NewCompiler().Compile(testbed.Root(t, jsonSchemaFile))
	if err != nil {
		t.Fatal(err)
	}
	return func(text string) error {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		return compiled.Validate(value)
	}
}

func TestJSONSchemaHasTheLoadersKeys(t *testing.T) {
	parts := readJSONSchema(t)
	loaders := map[string]schema{
		"policy": policySchema, "rule": ruleSchema, "route": routeSchema, "profile": profileSchema, "limit": limitSchema, "ban": banSchema, "echo": echoSchema,
		"set": setSchema, "except": exceptSchema, "patterns": patternsSchema, "names": namesSchema, "guard": guardSchema,
	}
	for name := range loaders {
		if _, found := parts[name]; !found {
			t.Errorf("the schema does not define %s", name)
		}
	}
	for name, part := range parts {
		if got, want := slices.Sorted(maps.Keys(part.Properties)), slices.Sorted(slices.Values(loaders[name].keys)); !slices.Equal(got, want) {
			t.Errorf("%s has the keys %v, and in the loader %v", name, got, want)
		}
	}
}

// The loader lists its words when it is given one that is like none of them.
func TestJSONSchemaHasTheLoadersKeywords(t *testing.T) {
	parts := readJSONSchema(t)
	for text, part := range map[string]jsonSchemaPart{
		"malformed: WORD":                    parts["policy"].Properties["malformed"],
		"unwrap: [WORD]":                     *parts["policy"].Properties["unwrap"].Items,
		"sets: {a: {file: b, format: WORD}}": parts["format"],
		"default: WORD":                      parts["default"],
		"rules: [{name: a, action: WORD}]":   parts["rule"].Properties["action"],
		"rules: [{name: a, action: drop, limit: {rate: 1/s, per: WORD}}]": parts["limit"].Properties["per"],
		"rules: [{name: a, action: drop, ban: {for: 1s, scope: WORD}}]":   parts["ban"].Properties["scope"],
	} {
		var words []string
		for _, word := range part.Enum {
			words = append(words, fmt.Sprint(word))
		}
		want := "write " + strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
		_, err := Parse(t.Context(), "p.yaml", []byte("version: 1\n"+strings.Replace(text, "WORD", "zzzzzzzzzzzz", 1)), Options{})
		if err == nil || !strings.Contains(err.Error()+"\n", want+"\n") {
			t.Errorf("%s: the schema means %q, and the loader says: %v", text, want, err)
		}
	}
}

func TestJSONSchemaTakesTheExamplesAndTheManual(t *testing.T) {
	validate := jsonSchemaValidator(t)
	wholePolicy := regexp.MustCompile("(?s)```yaml\n(version: 1\n.*?)```")
	for _, pattern := range []string{"examples/*.yaml", "docs/*.md"} {
		paths, _ := filepath.Glob(testbed.Root(t, pattern))
		var checked int
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			found := [][]string{{"", string(data)}}
			if filepath.Ext(path) == ".md" {
				found = wholePolicy.FindAllStringSubmatch(string(data), -1)
			}
			for _, match := range found {
				if checked++; validate(match[1]) != nil {
					t.Errorf("%s: %v", path, validate(match[1]))
				}
			}
		}
		if checked == 0 {
			t.Errorf("no policy in %s", pattern)
		}
	}
}

func TestJSONSchemaAgreesWithTheLoader(t *testing.T) {
	validate := jsonSchemaValidator(t)
	texts := []string{
		"sets: {a: {list: [], where: {cc: DE}}}", "sets: {a: {url: 'https://a.test', where: {}}}", "sets: {a: {url: 'https://a.test', where: {cc: []}}}",
		"sets: {a: {list: [], refresh: 1h}}", "names: {a: {list: [], max_change: 5%}}", "patterns: {a: {url: a.test}}",
		"include:", "include: []", "include: a.yaml", "rules:", "rules: {}", "rule: []", "profiles: {web: }", "profiles: {default: {}}", "profiles: {'a b': {}}", "default: count",
		"sets: {a: {list: [], format: nft}}", "patterns: {a: {list: [], format: text}}",
		"sets: {a: []}", "sets: {a: }", "sets: {a: {}}", "sets: {a: 192.0.2.1}", "sets: {a: {list: [192.0.2.0/24], except: [192.0.2.1]}}",
		"sets: {a: {list: [], except: {list: [], except: []}}}", "sets: {a: [{file: b}]}", "unwrap: gre", "unwrap: [gre, vxlan]",
		"patterns: {a: ['1:/b/i']}", "patterns: {a: [b]}", "patterns: {a: {list: [], except: []}}",
		"routes: [{match: tcp}]", "routes: [{profile: a, name: port 80}]\nprofiles: {a: }", "rules: [{action: drop}]", "rules: [{name: 80, action: drop}]",
		"profiles: {a: {params: {r: 5/s, b: 9, t: 1m}, rules: [{name: a, action: drop, limit: {rate: $r, burst: $b, per: src}, ban: {for: $t}}]}}\nroutes: [{profile: a, params: {b: 3}}]",
		"profiles: {a: {params: }}", "profiles: {a: {params: [r]}}", "profiles: {a: {params: {r: }}}", "profiles: {a: {params: {r: $b}}}",
		"profiles: {a: {params: {r: 5}, rules: [{name: a, action: drop, limit: {rate: $r/s}}]}}",
	}
	for _, action := range []string{"pass", "drop", "count"} {
		for _, keys := range []string{
			"match: ''", "match: udp", "monitor: true", "monitor: 3", "limit: {}", "limit: {rate: 100}", "limit: {rate: 1.5mbit/s, burst: 2000}",
			"limit: {rate: 10kpps}", "limit: {rate: 10Mbps}", "limit: {rate: 10MBps}", "limit: {rate: 80/30sec}",
			"limit: {rate: 1/d}", "limit: {rate: 1/s, burst: 0}", "limit: {rate: 1/s, per: src, prefix4: 33}", "limit: {rate: 1/h, per: dst, prefix6: 128}",
			"ban: {}", "ban: {for: 10}", "ban: {for: 1d12h, scope: source}", "ban: {for: 0.5}", "ban: {for: '600'}", "ban: {for: 1.5d}",
			"ban: {for: 0}", "ban: {for: -1}", "ban: {for: 1h30}", "ban: {for: 1w}", "ban: {for: .5µs}",
		} {
			texts = append(texts, fmt.Sprintf("rules: [{name: a, action: %s, %s}]", action, keys))
		}
	}
	for _, text := range texts {
		text = "version: 1\n" + text
		_, loaded := Parse(t.Context(), "p.yaml", []byte(text), Options{})
		if validated := validate(text); (loaded == nil) != (validated == nil) {
			t.Errorf("%s\nloader: %v\nschema: %v", text, loaded, validated)
		}
	}
}
