package compiler

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/bpfasm"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/bpfgen"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit/amd64"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
	"github.com/baleen-xdp/baleen/internal/compiler/verify"
	"github.com/baleen-xdp/baleen/internal/ir"
	"github.com/baleen-xdp/baleen/internal/lang/policy"
	"github.com/baleen-xdp/baleen/internal/service"
)

// A Form is a way to print code.
type Form string

// The forms.
const (
	IR    Form = "ir"
	Dot   Form = "dot" // the IR as a graph, for Graphviz
	EBPF  Form = "ebpf"
	AMD64 Form = "amd64"
)

// Passes lists the passes of the optimizer, in the order in which they first run.
func Passes() []string { return opt.Passes() }

// A View says what a listing shows.
type View struct {
	Forms []Form
	// Before and After may each name one of the Passes. The listing then shows the code around the first run of that
	// pass, and not the final code. The forms must be IR or Dot.
	Before, After string
	// Unoptimized leaves out every pass but folding.
	Unoptimized bool
}

// A Listing is code as text. It is the same on every run, and holds no fact of the host.
type Listing struct {
	Text string
	// Fallback, if not nil, says why the code is not optimized.
	Fallback error
}

// ListFilter prints the code of a filter.
func ListFilter(ctx context.Context, filter *tcpdump.Filter, view View) (Listing, error) {
	return view.list(ctx, filter.Lowered(), func(code verify.Safe) (string, error) {
		spec, err := bpfgen.Generate(code, bpfgen.Options{})
		if err != nil {
			return "", err
		}
		return listInstructions(spec), nil
	})
}

// A HookName is how the command line spells a hook.
type HookName string

// The names of the hooks.
const (
	AtXDP      HookName = "xdp"
	AtXDPFrags HookName = "xdp-frags"
	AtTC       HookName = "tc"
)

var hooks = map[HookName]bpfasm.Hook{AtXDP: bpfasm.XDP, AtXDPFrags: bpfasm.XDPFrags, AtTC: bpfasm.TC}

// ListPolicy prints the code that a policy runs at a hook. Its secrets, and all that it would know of the host, are zero.
func ListPolicy(ctx context.Context, p *policy.Policy, at HookName, view View) (Listing, error) {
	program, err := Unoptimized(ctx, p)
	if err != nil {
		return Listing{}, err
	}
	lowered, err := program.lowerFor(ctx, hooks[at])
	if err != nil {
		return Listing{}, err
	}
	return view.list(ctx, lowered, func(code verify.Safe) (string, error) {
		spec, err := generate(code, hooks[at], Live, program.target(Live, service.Secret{}), 0)
		if err != nil {
			return "", err
		}
		return listMaps(spec) + listInstructions(spec), nil
	})
}

func (v View) list(ctx context.Context, lowered *ir.Func, listEBPF func(verify.Safe) (string, error)) (Listing, error) {
	if v.Before != "" || v.After != "" {
		return Listing{Text: v.listPasses(lowered)}, nil
	}
	result, err := opt.Verified(ctx, lowered, opt.Options{Off: v.Unoptimized})
	if err != nil {
		return Listing{}, err
	}
	texts := make([]string, len(v.Forms))
	for i, form := range v.Forms {
		switch form {
		case IR, Dot:
			texts[i] = listIR(result.Code.Func(), form)
		case EBPF:
			texts[i], err = listEBPF(result.Code)
		case AMD64:
			texts[i], err = amd64.Listing(result.Code)
		}
		if err != nil {
			return Listing{}, err
		}
	}
	return Listing{Text: strings.Join(texts, "\n"), Fallback: result.Fallback}, nil
}

func (v View) listPasses(lowered *ir.Func) (text string) {
	for _, form := range v.Forms {
		if v.Before != "" {
			before, _ := opt.Around(lowered, v.Before)
			text += listIR(before, form)
		}
		if v.After != "" {
			_, after := opt.Around(lowered, v.After)
			text += listIR(after, form)
		}
	}
	return text
}

func listIR(f *ir.Func, form Form) string {
	if form == Dot {
		return f.Dot()
	}
	return f.String()
}

// listMaps gives a checksum in place of a map's contents, which may be megabytes.
func listMaps(spec *ebpf.CollectionSpec) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(spec.Maps)) {
		m := spec.Maps[name]
		fmt.Fprintf(&text, "map %s: %s, key %d, value %d, entries %d, flags %#x", name, m.Type, m.KeySize, m.ValueSize, m.MaxEntries, m.Flags)
		if len(m.Contents) > 0 {
			sum := sha256.New()
			for _, entry := range m.Contents {
				_, _ = fmt.Fprintf(sum, "%x %x\n", entry.Key, entry.Value) // a hash takes everything
			}
			fmt.Fprintf(&text, ", checksum %x", sum.Sum(nil)[:8])
		}
		text.WriteByte('\n')
	}
	return text.String()
}

func listInstructions(spec *ebpf.CollectionSpec) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(spec.Programs)) {
		text.WriteString(spec.Programs[name].Instructions.String())
	}
	return text.String()
}
