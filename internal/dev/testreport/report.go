package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const module = "github.com/baleen-xdp/baleen/"

// An event is a line of `go test -json`: see `go doc cmd/test2json`. Test is empty if it concerns the whole package.
type event struct {
	Action, Package, Test, Output string
}

// skips has the names of the skipped tests, by the reason that they gave.
type skips map[string][]string

func (s skips) String() string {
	var text strings.Builder
	for _, reason := range slices.Sorted(maps.Keys(s)) {
		fmt.Fprintln(&text, reason)
		for _, name := range slices.Sorted(slices.Values(s[reason])) {
			fmt.Fprintln(&text, "    "+name)
		}
	}
	return text.String()
}

// report prints the result of each package and the output of each test that did not pass or skip.
func report(events io.Reader, out io.Writer) (skips, error) {
	skipped := skips{}
	held := map[string][]event{} // by package: the output that is printed when the package ends
	for decoder := json.NewDecoder(events); ; {
		var e event
		err := decoder.Decode(&e)
		if errors.Is(err, io.EOF) {
			return skipped, nil
		} else if err != nil {
			return nil, err
		}

		var text string
		sameTest := func(other event) bool { return other.Test == e.Test }
		switch {
		case e.Action == "build-output":
			text = e.Output
		case e.Action == "output":
			if e.Output != "PASS\n" && !progress.MatchString(e.Output) {
				held[e.Package] = append(held[e.Package], e)
			}
		case e.Test == "" && (e.Action == "pass" || e.Action == "fail" || e.Action == "skip"):
			text = outputOf(held[e.Package], func(event) bool { return true })
			delete(held, e.Package)
		case e.Action == "skip":
			reason := lastMessage(outputOf(held[e.Package], sameTest))
			skipped[reason] = append(skipped[reason], strings.TrimPrefix(e.Package, module)+": "+e.Test)
			fallthrough
		case e.Action == "pass":
			held[e.Package] = slices.DeleteFunc(held[e.Package], sameTest)
		}
		if _, err := io.WriteString(out, text); err != nil {
			return nil, err
		}
	}
}

var (
	progress = regexp.MustCompile(`^=== (RUN|PAUSE|CONT|NAME) `)
	message  = regexp.MustCompile(`(?m)^ +\S+\.go:\d+: (.+)`)
)

func outputOf(events []event, wanted func(event) bool) string {
	var text strings.Builder
	for _, e := range events {
		if wanted(e) {
			text.WriteString(e.Output)
		}
	}
	return text.String()
}

// lastMessage returns the first line of what a test logged last. For a skipped test, that is the argument of Skip.
func lastMessage(output string) string {
	messages := message.FindAllStringSubmatch(output, -1)
	if len(messages) == 0 {
		return "gives no reason"
	}
	return messages[len(messages)-1][1]
}
