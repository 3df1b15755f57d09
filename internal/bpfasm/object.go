// Package bpfasm assembles eBPF functions and their constant tables into something that can be loaded,
// and keeps them inside the limits of Linux 6.1.
package bpfasm

import (
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
)

// ProgramName is the name of the program in the collection and in the kernel.
const ProgramName = "baleen"

// License is the one that programs declare to the kernel.
const License = "Dual MIT/GPL"

const tablesMap = "baleen_tables"

// readOnlyToPrograms is BPF_F_RDONLY_PROG, which package unix has only on Linux.
const readOnlyToPrograms = 1 << 7

// The kernel's limits on one program.
const (
	maxFuncs        = 256
	maxInstructions = 1_000_000
	maxTableBytes   = 1<<29 - 1 // the verifier's bound on an offset from a pointer
)

// A LimitError says that the input needs more of something than an eBPF program can have.
type LimitError struct {
	What        string
	Need, Limit int
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("the eBPF program needs %d %s, and the limit is %d", e.Need, e.What, e.Limit)
}

// A Builder collects the functions, tables and maps of one program.
type Builder struct {
	Hook Hook
	// CPUs is how many the machine can have, or 0 if that is not known.
	CPUs int

	funcs  []*Func
	tables []byte
	maps   map[string]*ebpf.MapSpec
}

// New returns a builder whose main function is still empty.
func New() *Builder {
	b := &Builder{maps: map[string]*ebpf.MapSpec{}}
	b.add(ProgramName, btf.GlobalFunc, Context)
	return b
}

// Main is the function that the hook calls.
func (b *Builder) Main() *Func { return b.funcs[0] }

// Global adds a function that the verifier checks once, on its own, whatever its callers know.
// The name is made unique.
func (b *Builder) Global(name string, params ...Param) *Func {
	return b.add(fmt.Sprint(name, "_", len(b.funcs)), btf.GlobalFunc, params...)
}

func (b *Builder) add(name string, linkage btf.FuncLinkage, params ...Param) *Func {
	f := &Func{name: name, params: params, linkage: linkage, labels: map[string]int{}, turns: map[string]int{}}
	b.funcs = append(b.funcs, f)
	return f
}

// A Table is the place of constant data in the one map value that holds it all.
type Table uint32

// AddTable stores data at the start of a cache line.
func (b *Builder) AddTable(data []byte) Table {
	// Below minPagedTables, this aligns tables only to each other.
	const cacheLine = 64
	b.tables = append(b.tables, make([]byte, -len(b.tables)&(cacheLine-1))...)
	at := Table(len(b.tables))
	b.tables = append(b.tables, data...)
	return at
}

// Address returns the instruction that points dst at the table. Reading it needs no helper and no test for null.
func (t Table) Address(dst asm.Register) asm.Instruction {
	return asm.LoadMapValue(dst, 0, uint32(t)).WithReference(tablesMap)
}

// AddMap declares a map, and returns the instruction that loads it into R1.
func (b *Builder) AddMap(spec *ebpf.MapSpec) asm.Instruction {
	b.maps[spec.Name] = spec
	return asm.LoadMapPtr(asm.R1, 0).WithReference(spec.Name)
}

// An array's value follows a header of the kernel's. Tables so large that reads miss the cache start on a page instead,
// so that a small item does not span two lines.
const minPagedTables = 1 << 20

// Build links the program. It leaves out functions that nothing calls, which the kernel would refuse.
func (b *Builder) Build() (*ebpf.CollectionSpec, error) {
	funcs := b.reachable()
	if len(funcs) > maxFuncs {
		return nil, &LimitError{"functions", len(funcs), maxFuncs}
	}
	if len(b.tables) > maxTableBytes {
		return nil, &LimitError{"bytes of tables", len(b.tables), maxTableBytes}
	}
	var code asm.Instructions
	size := 0
	for _, f := range funcs {
		linked, err := f.link(b.Hook)
		if err != nil {
			return nil, err
		}
		code, size = append(code, linked...), size+f.size
	}
	if size > maxInstructions {
		return nil, &LimitError{"instructions", size, maxInstructions}
	}
	if len(b.tables) > 0 {
		b.maps[tablesMap] = &ebpf.MapSpec{
			Name: tablesMap, Type: ebpf.Array, KeySize: 4, ValueSize: uint32(len(b.tables)), MaxEntries: 1,
			Flags:    readOnlyToPrograms,
			Contents: []ebpf.MapKV{{Key: uint32(0), Value: b.tables}},
		}
		if len(b.tables) >= minPagedTables {
			b.maps[tablesMap].Flags |= Mappable
		}
	}
	return &ebpf.CollectionSpec{
		Maps: b.maps,
		Programs: map[string]*ebpf.ProgramSpec{ProgramName: {
			Name: ProgramName, Type: b.Hook.facts().program, AttachType: b.Hook.facts().attach, Flags: b.Hook.facts().flags,
			License: License, Instructions: code,
		}},
	}, nil
}

func (b *Builder) reachable() []*Func {
	unseen := map[string]*Func{}
	for _, f := range b.funcs[1:] {
		unseen[f.name] = f
	}
	funcs := []*Func{b.Main()}
	for i := 0; i < len(funcs); i++ {
		for _, ins := range funcs[i].code {
			if callee := unseen[ins.Reference()]; callee != nil {
				delete(unseen, callee.name)
				funcs = append(funcs, callee)
			}
		}
	}
	return funcs
}
