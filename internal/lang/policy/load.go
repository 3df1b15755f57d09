package policy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/lang/expr"
	"github.com/baleen-xdp/baleen/internal/memory"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/source"
)

// Options replace or observe the I/O of reading a policy. The zero value is fine.
type Options struct {
	// Resolver looks up host names. If nil, the system does.
	Resolver expr.Resolver
	// ReadFile, if not nil, supplies a list or a pattern file, given its name in the policy and the path that this stands for.
	ReadFile func(name, path string) ([]byte, error)
	// Include, if not nil, supplies the files of an entry of `include`, given that entry and the path that it stands for.
	Include func(pattern, path string) ([]Included, error)
	// Fetch supplies the content of a feed. If it is nil, a policy can have none.
	Fetch func(*Feed) ([]byte, error)
	// SeenEntry, if not nil, is told of each entry of each set, since a Set does not keep them apart.
	SeenEntry func(SetEntry)
	// Progress, if not nil, is told now and then how far a piece of work is. Its last call for each has done == total.
	Progress func(what string, done, total int64)
	// Stored is for a policy that was accepted before, perhaps by an earlier release, and so must open.
	// It is exempt from the limits that only bound time, here and in the compiler. That on memory holds.
	Stored bool
}

// Load reads a policy and the files that it names.
// Mistakes in them come as one error that joins a *source.Diagnostic for each of the first few.
// Once ctx has ended, it reads no further entry or file, and returns the context's error.
func Load(ctx context.Context, path string, opts Options) (*Policy, error) {
	file, err := source.Read(path)
	if err != nil {
		return nil, err
	}
	return load(ctx, file, opts)
}

// Parse is Load for a policy in memory. The paths in it are relative to the folder of name.
func Parse(ctx context.Context, name string, data []byte, opts Options) (*Policy, error) {
	if err := memory.Room(memoryPerFileByte * int64(len(data))); err != nil {
		return nil, err
	}
	file, err := source.Decode(name, string(data))
	if err != nil {
		return nil, err
	}
	return load(ctx, file, opts)
}

// maxErrors is about a screenful.
const maxErrors = 10

// A loader reads one policy. It goes on after a mistake, to report the others too.
type loader struct {
	ctx       context.Context
	opts      Options
	policy    *Policy
	folders   map[*source.File]string // of each included file, as the policy names it
	profiles  map[string]*Profile
	used      map[source.Snippet]bool // by the name in the definition
	matches   map[*node]Match         // an alias leads to the same one again
	templates map[*Profile]*template
	scope     paramScope
	budget    budget
	errs      []error
	warnings  source.Warnings
}

var policySchema = schema{
	what:    "a policy",
	keys:    []string{"version", "include", "sets", "patterns", "names", "malformed", "unwrap", "rules", "outbound", "routes", "profiles", "default", "guard"},
	example: "version: 1",
}

func load(ctx context.Context, file *source.File, opts Options) (*Policy, error) {
	return memory.Guard(ctx, func(ctx context.Context) (*Policy, error) { return loadGuarded(ctx, file, opts) })
}

func emptyPolicy(name string) *Policy {
	return &Policy{Name: name, Sets: map[string]*Set{}, Patterns: map[string]*Patterns{}, Names: map[string]*Names{}, Regexes: map[string]*Patterns{}}
}

func newLoader(ctx context.Context, opts Options, p *Policy) *loader {
	if opts.Progress == nil {
		opts.Progress = func(string, int64, int64) {}
	}
	if opts.ReadFile == nil {
		opts.ReadFile = func(_, path string) ([]byte, error) { return source.ReadFile(path) }
	}
	if opts.Fetch == nil {
		opts.Fetch = func(*Feed) ([]byte, error) { return nil, errors.ErrUnsupported }
	}
	if opts.Include == nil {
		opts.Include = func(_, path string) ([]Included, error) { return ReadIncluded(path, source.ReadFile) }
	}
	return &loader{
		ctx: ctx, folders: map[*source.File]string{}, opts: opts, policy: p, profiles: map[string]*Profile{}, used: map[source.Snippet]bool{},
		templates: map[*Profile]*template{}, matches: map[*node]Match{},
		budget: budget{files: map[string]*source.File{}, patterns: regex.Totals{Unlimited: opts.Stored}},
	}
}

func loadGuarded(ctx context.Context, file *source.File, opts Options) (*Policy, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	p := emptyPolicy(file.Name)
	p.Size, p.Stored = len(file.Text), opts.Stored
	l := newLoader(ctx, opts, p)
	root, err := l.parse(file)
	if err != nil {
		return nil, err
	}
	top, good := l.fields(root, &policySchema)
	if version, given := top["version"]; given {
		l.checkVersion(version)
	} else if good {
		l.fail(faultAt(root.text, "add the line `version: 1`", "the policy has no version"))
	}
	parts := []fields{top}
	if len(l.errs) == 0 {
		parts = append(parts, l.include(top["include"])...)
	}
	if len(l.errs) > 0 {
		return nil, errors.Join(l.errs...) // whatever else is wrong may follow from these
	}

	sets := l.definitions(parts, "sets", "set", "admins: [192.0.2.0/24]")
	for _, set := range sets {
		p.Sets[set.key.text.Text] = l.set(set)
	}
	patterns := l.definitions(parts, "patterns", "pattern list", "floods: ['/foobar/']")
	for _, list := range patterns {
		p.Patterns[list.key.text.Text] = l.patterns(list)
	}
	names := l.definitions(parts, "names", "list of names", "hosted: [example.org]")
	for _, list := range names {
		p.Names[list.key.text.Text] = l.domainNames(list)
	}
	profiles := l.definitions(parts, "profiles", "profile", "web: "+profileSchema.example)
	for _, profile := range profiles {
		p.Profiles = append(p.Profiles, &Profile{Name: profile.key.text})
		l.profiles[profile.key.text.Text] = p.Profiles[len(p.Profiles)-1]
	}
	p.JudgeMalformed = l.keyword(top["malformed"], "drop", "continue") == 1
	p.Unwrap = l.tunnels(top["unwrap"])
	p.Rules, p.Outbound = l.rules(top["rules"], false), l.rules(top["outbound"], true)
	var params []pair
	p.Routes, params = l.routes(parts)
	for i, profile := range profiles {
		l.profile(p.Profiles[i], profile.value)
	}
	if len(l.errs) == 0 { // or else each route would repeat the mistakes of its profile
		l.giveParams(p.Routes, params)
	}
	p.Default, p.Guard = l.defaultVerdict(top["default"]), l.guard(top["guard"])
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if len(l.errs) > 0 {
		return nil, errors.Join(l.errs...)
	}

	l.warnUnused(sets, "no match uses the set %q", "test it with `src net @%s`, or remove it")
	l.warnUnused(patterns, "no match uses the patterns %q", "test them with `payload ~ @%s`, or remove them")
	l.warnUnused(names, "no match uses the names %q", "test them with `dns name @%s`, or remove them")
	l.warnUnused(profiles, "no route leads to the profile %q", "add a route with `profile: %s`, or remove it")
	p.Warnings, p.FileSizes = l.warnings.List(), l.budget.read+l.budget.reread
	return p, nil
}

func (l *loader) checkVersion(p pair) {
	const hint = "this version of Baleen reads `version: 1`"
	if version, ok := l.scalar(p, hint); ok && version.Text != "1" && version.Text != "1.0" {
		l.fail(faultAt(version, hint, "unknown policy version %q", source.Abbreviate(version.Text)))
	}
}

func (l *loader) tunnels(p pair) (tunnels Tunnels) {
	chosen := []*bool{&tunnels.GRE, &tunnels.IPIP, &tunnels.VXLAN, &tunnels.ERSPAN, &tunnels.PPPoE}
	for _, item := range l.list(p, "gre") {
		*chosen[l.keyword(pair{key: p.key, value: item}, "gre", "ipip", "vxlan", "erspan", "pppoe")] = true
	}
	return tunnels
}

func (l *loader) warnUnused(definitions []pair, message, hint string) {
	for _, definition := range definitions {
		if name := definition.key.text; !l.used[name] {
			l.warn(name, fmt.Sprintf(hint, name.Text), message, name.Text)
		}
	}
}

// undefined explains a reference to a name that is not in defined.
func undefined[T any](reference source.Snippet, name, what, section string, defined map[string]T) error {
	const mostListed = 8
	known := slices.Sorted(maps.Keys(defined))
	hint := fmt.Sprintf("define it under `%s`", section)
	if closest := source.Closest(name, known); closest != "" {
		hint = fmt.Sprintf("did you mean %q?", closest)
	} else if len(known) > 0 && len(known) <= mostListed {
		hint += ", which has " + strings.Join(known, ", ")
	}
	return faultAt(reference, hint, "no %s is named %q", what, source.Abbreviate(name))
}

// faultAt returns a diagnostic that marks the whole of a snippet.
func faultAt(at source.Snippet, hint, format string, args ...any) *source.Diagnostic {
	return at.Diagnose(&source.Fault{Span: at.Span(), Message: fmt.Sprintf(format, args...), Hint: hint})
}

func (l *loader) fail(err error) {
	// An alias can lead to the same mistake again.
	if !l.shouldStop() && !slices.ContainsFunc(l.errs, func(earlier error) bool { return earlier.Error() == err.Error() }) {
		l.errs = append(l.errs, err)
	}
}

// shouldStop reports whether reading on is wasted: there are enough mistakes to report, a limit is passed, or the context has ended.
func (l *loader) shouldStop() bool {
	return len(l.errs) >= maxErrors || l.budget.spent || l.ctx.Err() != nil
}

func (l *loader) warn(at source.Snippet, hint, format string, args ...any) {
	warning := faultAt(at, hint, format, args...)
	warning.Warning = true
	l.warnings.Add(warning)
}

// reportParse reports the warnings and the error of a parser that was given text.
func (l *loader) reportParse(text source.Snippet, warnings []*source.Fault, err error) bool {
	for _, warning := range warnings {
		l.warnings.Add(text.Warn(warning))
	}
	if fault, ok := errors.AsType[*source.Fault](err); ok {
		l.fail(text.Diagnose(fault))
	} else if err != nil {
		l.fail(faultAt(text, "", "%v", err))
	}
	return err == nil
}
