package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/cbpf"
	"github.com/baleen-xdp/baleen/internal/compiler/backend/jit/amd64"
	"github.com/baleen-xdp/baleen/internal/compiler/opt"
	"github.com/baleen-xdp/baleen/internal/ir"
)

// A compileJob is the compile command.
type compileJob struct {
	*app
	source        filterSource
	dump          int
	link, emit    string
	before, after string
}

// classicStyles holds the styles of -d, -dd and -ddd.
var classicStyles = []cbpf.Style{cbpf.Assembly, cbpf.C, cbpf.Decimal}

var emitters = map[string]func(*ir.Func) (string, error){
	"ir":    infallible((*ir.Func).String),
	"dot":   infallible((*ir.Func).Dot),
	"ebpf":  ebpfListing,
	"amd64": amd64.Listing,
}

func infallible(emit func(*ir.Func) string) func(*ir.Func) (string, error) {
	return func(code *ir.Func) (string, error) { return emit(code), nil }
}

func (a *app) compileCommand() *cobra.Command {
	job := &compileJob{app: a}
	command := &cobra.Command{
		Use:   "compile [EXPRESSION...]",
		Short: "Print the code for a tcpdump expression",
		RunE:  a.run(job.run),
	}
	flags := command.Flags()
	job.source.addFlags(flags)
	flags.CountVarP(&job.dump, "dump", "d", "print classic BPF: -d as assembly (the default), -dd as C, -ddd as numbers")
	flags.StringVarP(&job.link, "linktype", "y", "EN10MB", "compile for the link `TYPE`: "+commonLinks)
	flags.Var(choice[string]{&job.emit, []string{"ir", "dot", "ebpf", "amd64"}}, "emit", "print this form in place of classic BPF")
	flags.Var(choice[string]{&job.before, opt.Passes()}, "before", "emit ir or dot as it is before the first run of a pass")
	flags.Var(choice[string]{&job.after, opt.Passes()}, "after", "emit ir or dot as it is after the first run of a pass")
	return command
}

const commonLinks = "EN10MB, RAW, IPV4, IPV6, LINUX_SLL, LINUX_SLL2, NULL or LOOP"

func (j *compileJob) checkUsage() error {
	switch atPass := j.before != "" || j.after != ""; {
	case j.dump > len(classicStyles):
		return usagef("choose from -d, -dd and -ddd")
	case j.dump > 0 && j.emit != "":
		return usagef("give only one of -d and --emit")
	case atPass && j.emit != "ir" && j.emit != "dot":
		return usagef("--before and --after need --emit ir or --emit dot")
	case atPass && j.source.unoptimized:
		return usagef("with -O there are no passes for --before and --after to show")
	}
	return nil
}

func (j *compileJob) run(words []string) error {
	if err := j.checkUsage(); err != nil {
		return err
	}
	link, known := capture.LinkNamed(strings.TrimPrefix(strings.ToUpper(j.link), "DLT_"))
	if !known {
		return usagef("unknown link type %q: choose from %s", j.link, commonLinks)
	}
	if err := j.source.read(j.app, words); err != nil {
		return err
	}
	filter, err := j.source.forLink(link)
	if err != nil {
		return err
	}
	if j.emit == "" {
		return j.printClassic(filter)
	}
	stages, err := j.stages(filter)
	for _, code := range stages {
		text, err := emitters[j.emit](code)
		if err != nil {
			return err
		}
		j.printf("%s", text)
	}
	return err
}

func (j *compileJob) printClassic(filter *compiler.Filter) error {
	program, err := filter.Classic()
	if err != nil {
		return j.source.blame(err)
	}
	if err := cbpf.FitsSocket(program); err != nil {
		j.warn("%v", err)
	}
	j.printf("%s", cbpf.Format(program, classicStyles[max(j.dump, 1)-1]))
	return nil
}

// stages returns the functions to show.
func (j *compileJob) stages(filter *compiler.Filter) ([]*ir.Func, error) {
	var stages []*ir.Func
	if j.before != "" {
		code, _ := filter.Around(j.before)
		stages = append(stages, code)
	}
	if j.after != "" {
		_, code := filter.Around(j.after)
		stages = append(stages, code)
	}
	if stages != nil {
		return stages, nil
	}
	code, err := filter.Code()
	if err != nil {
		return nil, err
	}
	return []*ir.Func{code}, nil
}

func ebpfListing(code *ir.Func) (string, error) {
	spec, err := compiler.FilterXDP(code)
	if err != nil {
		return "", err
	}
	var listing strings.Builder
	for _, name := range slices.Sorted(maps.Keys(spec.Programs)) {
		listing.WriteString(spec.Programs[name].Instructions.String())
	}
	return listing.String(), nil
}
