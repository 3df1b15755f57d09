package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
)

const opening = `.TH BALEEN 1 "" Baleen "User Commands"
.nh
.ad l
.SH NAME
baleen \- drop flood traffic at XDP
.SH SYNOPSIS
.B baleen
.IR COMMAND " [" OPTION "]... [" OPERAND "]..."
.SH DESCRIPTION
%s.
.PP
Results go to standard output, and warnings and progress to standard error.
In place of a file, \- is standard input or output.
.SH COMMANDS
`

const closing = `.SH EXIT STATUS
0 on success, with or without matches; 2 for a bad policy, expression, pattern or usage; 1 for anything else.
A crash ends with SIGABRT.
.SH ENVIRONMENT
.TP
.B BALEEN_PIN_DIR
Where filters are pinned, on a BPF file system. The default is ` + pindir.Default + `.
.TP
.B BALEEN_STATE_DIR
Where what outlasts a reboot is stored. The default is /var/lib/baleen.
.TP
.B BALEEN_ETCD
The URLs of etcd, with commas between them, unless \-\-etcd is given.
.TP
.B BALEEN_ETCD_CA, BALEEN_ETCD_CERT, BALEEN_ETCD_KEY, BALEEN_ETCD_USER, BALEEN_ETCD_PASSWORD_FILE
The defaults of the options with these names.
.TP
.B BALEEN_ETCD_PASSWORD
The password of that user, unless a file is given.
.SH FILES
.TP
.I /etc/default/baleen
The options of baleen.service.
.TP
.I /usr/share/doc/baleen
The whole manual, and example policies.
.SH SEE ALSO
.BR pcap\-filter (7),
.BR tcpdump (8)
`

func manual(root *cobra.Command) string {
	var page strings.Builder
	fmt.Fprintf(&page, opening, roff(root.Short))
	describe(&page, root)
	return page.String() + closing
}

// describe writes a section for each command that does something itself.
func describe(page *strings.Builder, command *cobra.Command) {
	if command.HasAvailableSubCommands() {
		for _, sub := range command.Commands() {
			if sub.IsAvailableCommand() {
				describe(page, sub)
			}
		}
		return
	}
	command.DisableFlagsInUseLine = true
	text := roff(strings.TrimSuffix(cmp.Or(command.Long, command.Short), ".") + ".")
	fmt.Fprintf(page, ".SS %s\n%s\n", roff(command.UseLine()), strings.ReplaceAll(text, "\n\n", "\n.PP\n"))
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			describeFlag(page, flag)
		}
	})
	if command.HasExample() {
		fmt.Fprintf(page, ".PP\n.EX\n%s\n.EE\n", roff(command.Example))
	}
}

func describeFlag(page *strings.Builder, flag *pflag.Flag) {
	names := "--" + flag.Name
	if flag.Shorthand != "" {
		names = "-" + flag.Shorthand + ", " + names
	}
	value, usage := pflag.UnquoteUsage(flag)
	if flag.NoOptDefVal != "" {
		value = ""
	}
	if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
		usage += " (default: " + flag.DefValue + ")"
	}
	fmt.Fprintf(page, ".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", roff(names), roff(value), roff(usage))
}

var escapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "^", `\(ha`, "~", `\(ti`, "\n.", "\n\\&.")

// roff keeps text from being read as requests, and its punctuation fit to be copied into a shell.
func roff(text string) string { return escapes.Replace("\n" + text)[1:] }
