package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/bpf"
)

//go:embed peer/peer.c
var peerSource []byte

// maxForLibpcap is the longest list that libpcap compiles in seconds. Past it, the peers that need its program are left out.
const maxForLibpcap = 1000

// A peer is the C program for one experiment, in a folder of its own.
type peer struct {
	*experiment
	dir string
}

// A peerRun is what the C program reports.
type peerRun struct {
	program         []bpf.Instruction // libpcap's
	libpcap, plainC timing
}

func buildPeer(ctx context.Context, e *experiment, dir string) (*peer, error) {
	var expression []byte
	if e.size <= maxForLibpcap {
		expression = []byte(e.expression)
	}
	for name, content := range map[string][]byte{
		"peer.c":     peerSource,
		"filter.h":   []byte("uint32_t plain(const uint8_t *p, uint32_t length) {\n" + e.plainC + "\n}\n"),
		"expression": expression,
		"frames":     e.frames,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return nil, err
		}
	}
	p := &peer{e, dir}
	_, err := p.output(ctx, "gcc", "-O2", "-o", "peer", "peer.c", "-lpcap")
	return p, err
}

func (p *peer) output(ctx context.Context, name string, args ...string) ([]byte, error) {
	var complaint strings.Builder
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Stderr = p.dir, &complaint
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", name, err, &complaint)
	}
	return out, nil
}

func (p *peer) run(ctx context.Context, budget time.Duration) (*peerRun, error) {
	out, err := p.output(ctx, "./peer", strconv.Itoa(frameSize), fmt.Sprint(budget.Nanoseconds()), "expression", "frames")
	if err != nil {
		return nil, err
	}
	reader := bytes.NewReader(out)
	read := func(into any) { err = errors.Join(err, binary.Read(reader, binary.NativeEndian, into)) }
	var length uint32
	read(&length)
	raw, run := make([]bpf.RawInstruction, length), &peerRun{}
	read(raw)
	run.program, _ = bpf.Disassemble(raw) // those who get the program refuse what is left raw
	for _, t := range []*timing{&run.libpcap, &run.plainC} {
		t.results = make([]uint32, p.count())
		read(&t.nanoseconds)
		read(t.results)
	}
	return run, err
}
