package rexdb

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/kernel/pindir"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

func TestOnOldKernel(t *testing.T) {
	dir, err := os.MkdirTemp("/tmp", objectFolders)
	ok(t, err)
	t.Cleanup(func() { ok(t, os.RemoveAll(dir)) })
	testbed.OnOldKernel(t, "^TestKernel", compileCaller(t, dir, Header()))
}

// TestKernel loads one program for all its parts, since that is slow under emulation.
func TestKernel(t *testing.T) {
	c := newCaller(t, currentCaller(t), "asked")
	// The program makes both calls, and must leave half of the verifier's million to its own work.
	found := regexp.MustCompile(`processed (\d+) insns`).FindStringSubmatch(c.Programs["asked"].VerifierLog)
	if count, _ := strconv.Atoi(found[1]); count > 500_000 {
		t.Errorf("%d instructions were verified", count)
	}
	t.Log(c.Programs["asked"].VerifierLog)
	for name, part := range map[string]func(*caller, *rand.Rand){
		"engines": everyEngine, "random": randomLists, "alignments": alignments, "floods": floods, "programs": programs,
		"errors": eachError,
	} {
		t.Run(name, func(t *testing.T) { part(&caller{t, c.Store, c.Collection}, testbed.Rand(t)) })
	}
}

// agreeOnSamples compares the header with the NFA in user space, and returns how many texts matched.
func (c *caller) agreeOnSamples(rng *rand.Rand, db *regex.Database, lines []string, count int) (matches int) {
	c.t.Helper()
	for _, text := range append(regextest.Payloads(rng, lines, count), regextest.Sample(rng, lines[0])) {
		text = text[:min(len(text), maxLength)]
		want, decoy := regextest.LinearEvents(db, text), regextest.Sample(rng, lines[0])
		if !c.agree(text, decoy[:min(len(decoy), 100)], want) {
			c.t.Fatalf("the patterns are %.200q", lines)
		}
		matches += min(len(want), 1)
	}
	return matches
}

// engines has a list for each path through the header.
func engines() [][]string {
	var branches []string
	for i := range 200 {
		branches = append(branches, fmt.Sprintf(`k{1,2}%d`, i))
	}
	return [][]string{
		{`7:/^GET \/[a-z]{20,}$/`, `3:/^PUT./`, `5:/^P[OU]S?T/`, `4:/^PUT$\n/`}, // the head
		{`/[a-z]\b/`, `/^x.*a.{30}b/s`, `/[a-m].{40}[n-z]/s`, `/[g-z][0-9]/`},   // searches, whole and partial
		{`/QZ/`, `/needle/`, `/a literal of more than twenty bytes/i`, `/[0-9a-f]{8}:[0-9]{4}/`},
		{`/foo.*bar.{0,30}baz/sL`, `/\bone.*two$/L`, `/^$/`},
		{`/(a|b)*a[ab]{200}/L`, `/QQ.{3000}ZZ/s`},
		{`/begin.*(` + strings.Join(branches, "|") + `)+end/s`},
		{`/x*/V`},
		{`2:/xy+/L`, `1:/y+z/H`, `2:/zx*y/L`, `1:/x+y/H`, `3:/y/`, `3:/[xy]y/`}, // shared ids
		{`/xy+/{min_offset=70,max_offset=200}`, `/x.*y/L{min_length=9}`, `/\x{20ac}+/8`},
	}
}

func everyEngine(c *caller, rng *rand.Rand) {
	count := 40
	if testbed.InVM() {
		count = 6
	}
	for _, lines := range engines() {
		matches := c.agreeOnSamples(rng, c.load(lines...), lines, count)
		if matches == 0 && !testbed.InVM() {
			c.t.Errorf("%.40q never matched", lines)
		}
	}
	c.load(`4:/x?/V8`) // matches between characters, and at the end whatever follows it
	c.agree([]byte("\u00e9"), []byte{0x80}, []regex.Event{{ID: 4}, {ID: 4, End: 2}})
	c.load()
	c.agree([]byte("anything"), nil, nil)
}

func randomLists(c *caller, rng *rand.Rand) {
	rounds := 60
	if testbed.InVM() {
		rounds = 4
	}
	for i := range rounds {
		var lines []string
		for range []int{1, 2, 5, 9}[i%4] {
			lines = append(lines, regextest.LineWithOptions(rng))
		}
		c.agreeOnSamples(rng, c.load(lines...), lines, 20)
	}
}

// alignments puts a match across every probe of a block, and at the far end of the longest text.
func alignments(c *caller, _ *rand.Rand) {
	leads, step := 140, 1
	if testbed.InVM() {
		step = 47
	}
	for _, literal := range []string{"Q", "QZ", "QZJ", "needle", "a literal of more than twenty bytes"} {
		c.load("9:/" + literal + "/")
		check := func(lead int) {
			text := append(bytes.Repeat([]byte{'~'}, lead), literal...)
			c.agree(text, nil, []regex.Event{{ID: 9, End: len(text)}})
			c.agree(text[:len(text)-1], nil, nil) // what the last scan left would complete it
		}
		for lead := 0; lead < leads; lead += step {
			check(lead)
		}
		check(maxLength - len(literal))
	}
}

// floods spend the price of each trigger, and then the whole work budget.
func floods(c *caller, _ *rand.Rand) {
	flood := strings.Repeat("barbaz", 200)
	for _, others := range []int{0, 70} {
		db := c.load(append(slices.Repeat([]string{`/unseen/`}, others), `/foo.*bar.{0,30}baz/s`)...)
		for _, tail := range []string{"", "foo", "foo" + strings.Repeat("~", 100) + "bar~~~~~~~~~~~~~~~~~~~~bazbaz"} {
			c.agree([]byte(flood+tail), nil, regextest.LinearEvents(db, []byte(flood+tail)))
		}
	}
}

func programs(c *caller, rng *rand.Rand) {
	rounds := 20
	if testbed.InVM() {
		rounds = 1
	}
	for range rounds {
		lines := []string{regextest.LineWithOptions(rng), regextest.LineWithOptions(rng), `/\bx[^y]{9,}[\w-].{0,70}$/`}
		db := regextest.AllPending(c.t, lines...)
		_, err := c.Load(1, db, "")
		ok(c.t, err)
		for _, text := range slices.Concat(regextest.Payloads(rng, lines, 8), regextest.AtEdges(rng, lines[0])) {
			if text = text[:min(len(text), maxLength)]; !c.agree(text, nil, regextest.LinearEvents(db, text)) {
				c.t.Fatalf("the patterns are %q", lines)
			}
		}
	}
}

func eachError(c *caller, _ *rand.Rand) {
	c.load(`5:/a/`)
	ok(c.t, c.withMap(pindir.Changing, func(databases *ebpf.Map) error {
		return install(databases, 2, label{Format: format + 1, ID: 2}, []byte{0})
	}))
	small, large := bytes.Repeat([]byte{'a'}, 100), bytes.Repeat([]byte{'a'}, 2*maxLength)
	for _, test := range []struct {
		request call
		frame   []byte
		want    unix.Errno
	}{
		{call{Database: 3, Length: 1}, small, unix.EBADF},
		{call{Database: 3, Length: 1, Offset: fromBuffer}, small, unix.EBADF},
		{call{Database: 2, Length: 1}, small, unix.ENOEXEC},
		{call{Database: 1, Length: 1, Flags: 2}, small, unix.EINVAL},
		{call{Database: 1, Length: 1, Flags: 1 << 31, Offset: fromBuffer}, small, unix.EINVAL},
		{call{Database: 1, Length: 101}, small, unix.ERANGE},
		{call{Database: 1, Offset: 101}, small, unix.ERANGE},
		{call{Database: 1, Offset: 42, Length: 1<<32 - 20}, small, unix.ERANGE},
		{call{Database: 1, Offset: 1<<32 - 20, Length: 30}, small, unix.ERANGE},
		{call{Database: 1, Offset: 2*maxLength - 1, Length: 2}, large, unix.ERANGE},
		{call{Database: 1, Length: maxLength + 1}, large, unix.E2BIG},
		{call{Database: 1, Length: maxLength + 1, Offset: fromBuffer}, small, unix.E2BIG},
		{call{Database: 1, Offset: 100}, small, 0},
	} {
		test.request.Events, test.request.To = 6, 7
		want := test.request
		want.Err = -int32(test.want)
		if got := c.call(test.request, test.frame); got != want {
			c.t.Errorf("got %+v, want %+v", got, want)
		}
	}
	if got := c.call(call{Database: 1, Length: 100, Events: 6, EventFlags: 1}, small); got.Events != 106 || got.EventFlags != 0 {
		c.t.Errorf("a scan must add to nr_events and clear the flags: %+v", got)
	}
}

// TestHyperscanSuite has a database for each batch of the suite's patterns.
func TestHyperscanSuite(t *testing.T) {
	c, rng, cases := newCaller(t, currentCaller(t), "asked"), testbed.Rand(t), regextest.Suite(t)
	rng.Shuffle(len(cases), func(i, j int) { cases[i], cases[j] = cases[j], cases[i] })
	for batch := range slices.Chunk(cases[:160], 8) {
		var lines []string
		for _, test := range batch {
			lines = append(lines, test.Line)
		}
		db := c.load(lines...)
		for _, test := range batch {
			for _, input := range test.Inputs[:min(len(test.Inputs), 6)] {
				want := regextest.LinearEvents(db, input.Data)
				if !slices.Equal(regextest.Ends(want, test.ID), input.Ends) || len(input.Data) <= maxLength && !c.agree(input.Data, nil, want) {
					t.Fatalf("the patterns are %q", lines)
				}
			}
		}
	}
}

// TestRealSignatures has tables of many chunks.
func TestRealSignatures(t *testing.T) {
	c, rng := newCaller(t, currentCaller(t), "asked"), testbed.Rand(t)
	lines, inputs := regextest.Signatures(t, "uap")
	db := c.load(lines...)
	if infos, err := c.List(); err != nil || infos[0].Bytes < 2*chunkStep {
		t.Fatalf("the tables are too small for this test: %+v, %v", infos, err)
	}
	for range 60 {
		text := inputs[rng.IntN(len(inputs))]
		c.agree(text, nil, regextest.LinearEvents(db, text))
	}
}
