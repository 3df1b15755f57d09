package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/compiler/tcpdump"
)

// A compileJob is the compile command.
type compileJob struct {
	*app
	source        filterSource
	policy        string
	hook          compiler.HookName
	dump          int
	link          string
	emit          compiler.Form
	before, after string
	// given reports whether a flag is on the command line.
	given func(flag string) bool
}

// classicStyles holds the styles of -d, -dd and -ddd.
var classicStyles = []tcpdump.Style{tcpdump.Assembly, tcpdump.C, tcpdump.Decimal}

func (a *app) compileCommand() *cobra.Command {
	job := &compileJob{app: a}
	command := &cobra.Command{
		Use:   "compile [EXPRESSION...]",
		Short: "Print the code for a tcpdump expression, or for a policy",
		RunE:  a.run(job.run),
	}
	flags := command.Flags()
	job.given = flags.Changed
	job.source.addFlags(flags)
	flags.StringVar(&job.policy, "policy", "", "print the IR and the eBPF of the policy in `FILE`, in place of an expression")
	flags.Var(oneOf(&job.hook, compiler.AtXDP, compiler.AtXDPFrags, compiler.AtTC), "hook", "compile the policy for this hook")
	flags.CountVarP(&job.dump, "dump", "d", "print classic BPF: -d as assembly (the default), -dd as C, -ddd as numbers")
	flags.StringVarP(&job.link, "linktype", "y", "EN10MB", "compile for the link `TYPE`: "+commonLinks)
	forms := []compiler.Form{compiler.IR, compiler.Dot, compiler.EBPF, compiler.AMD64}
	flags.Var(choice[compiler.Form]{&job.emit, forms}, "emit", "print only this form, in place of classic BPF")
	flags.Var(choice[string]{&job.before, compiler.Passes()}, "before", "emit ir or dot as it is before the first run of a pass")
	flags.Var(choice[string]{&job.after, compiler.Passes()}, "after", "emit ir or dot as it is after the first run of a pass")
	return command
}

const commonLinks = "EN10MB, RAW, IPV4, IPV6, LINUX_SLL, LINUX_SLL2, NULL or LOOP"

func linkNamed(name string) (capture.LinkType, bool) {
	return capture.LinkNamed(strings.TrimPrefix(strings.ToUpper(name), "DLT_"))
}

func (j *compileJob) checkUsage(words []string) error {
	switch atPass, ofPolicy := j.before != "" || j.after != "", j.given("policy"); {
	case ofPolicy && j.policy == "":
		return usagef("--policy needs the name of a file")
	case ofPolicy && (len(words) > 0 || j.given("file") || j.given("bpf")):
		return usagef("give only one of an expression, -F, --bpf and --policy")
	case ofPolicy && j.dump > 0:
		return usagef("a policy has no classic BPF for -d to print: choose a form with --emit")
	case ofPolicy && j.given("linktype"):
		return usagef("a policy always sees Ethernet frames, and takes no --linktype")
	case !ofPolicy && j.given("hook"):
		return usagef("--hook needs --policy")
	case j.dump > len(classicStyles):
		return usagef("choose from -d, -dd and -ddd")
	case j.dump > 0 && j.emit != "":
		return usagef("give only one of -d and --emit")
	case atPass && j.emit != compiler.IR && j.emit != compiler.Dot:
		return usagef("--before and --after need --emit ir or --emit dot")
	case atPass && j.source.unoptimized:
		return usagef("with -O there are no passes for --before and --after to show")
	}
	return nil
}

func (j *compileJob) run(words []string) error {
	if err := j.checkUsage(words); err != nil {
		return err
	}
	if j.policy != "" {
		return j.printPolicy()
	}
	link, known := linkNamed(j.link)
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
	return j.printListing(compiler.ListFilter(j.ctx, filter, j.view()))
}

func (j *compileJob) printPolicy() error {
	p, err := j.loadPolicy(j.policy)
	if err != nil {
		return err
	}
	return j.printListing(compiler.ListPolicy(j.ctx, p, j.hook, j.view()))
}

func (j *compileJob) view() compiler.View {
	forms := []compiler.Form{j.emit}
	if j.emit == "" {
		forms = []compiler.Form{compiler.IR, compiler.EBPF}
	}
	return compiler.View{Forms: forms, Before: j.before, After: j.after, Unoptimized: j.source.unoptimized}
}

func (j *compileJob) printListing(listing compiler.Listing, err error) error {
	if err != nil {
		return err
	}
	j.warnOfFallback(listing.Fallback)
	j.printf("%s", listing.Text)
	return nil
}

func (j *compileJob) printClassic(filter *tcpdump.Filter) error {
	program, err := filter.Classic()
	if err != nil {
		return j.source.blame(err)
	}
	j.warnOfFallback(program.Fallback)
	if err := program.FitsSocket(); err != nil {
		j.warn("%v", err)
	}
	j.printf("%s", program.Format(classicStyles[max(j.dump, 1)-1]))
	return nil
}
