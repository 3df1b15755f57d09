// Filters repeats the experiments of the BPF+ paper (Begel, McCanne and Graham, 1999) beside libpcap, x/net/bpf,
// plain C and cbpfc. It checks that all agree, prints the times as Markdown, and draws them.
// It needs gcc and libpcap's headers, and root for the kernel's part.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"time"
)

// maxLinearWork bounds hosts times frames, or the slowest engines would take minutes over the longest list.
const maxLinearWork = 20_000_000

// A plan says how much to measure.
type plan struct {
	hosts, fields []int
	// frames must be more than a branch predictor can learn by heart.
	frames int
	// In each round every engine gets a budget of time, so that a slow moment of the machine hits them alike.
	// The fastest pass over the frames counts.
	rounds       int
	budget       time.Duration
	kernelFrames int
}

func main() {
	log.SetFlags(0)
	charts := flag.String("charts", "docs/charts", "the `folder` for the charts")
	maxHosts := flag.Int("max-hosts", 10_000, "leave out longer lists")
	kernelFrames := flag.Int("kernel-frames", 12, "time this many frames in the kernel; 0 leaves it out")
	flag.Parse()
	p := plan{
		hosts: []int{1, 2, 3, 4, 5, 10, 20, 30, 100, 1000, 10_000}, fields: []int{1, 2, 3, 4, 5},
		frames: 131_072, rounds: 8, budget: 10 * time.Millisecond, kernelFrames: *kernelFrames,
	}
	p.hosts = slices.DeleteFunc(p.hosts, func(n int) bool { return n > *maxHosts })
	if os.Geteuid() != 0 {
		log.Print("Without root, the kernel's part is left out.")
		p.kernelFrames = 0
	}
	rows, err := p.run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(markdown(rows))
	if err := draw(rows, *charts); err != nil {
		log.Fatal(err)
	}
}

func (p plan) run(ctx context.Context) ([]*row, error) {
	dir, err := os.MkdirTemp("", "baleen-bench")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	var experiments []*experiment
	for _, size := range p.hosts {
		experiments = append(experiments, hostList(size, min(p.frames, maxLinearWork/size)))
	}
	for _, size := range p.fields {
		experiments = append(experiments, fieldList(size, p.frames))
	}
	var rows []*row
	for _, e := range experiments {
		log.Print(e)
		r, err := p.measure(ctx, e, dir)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", e, err)
		}
		rows = append(rows, r)
	}
	return rows, nil
}
