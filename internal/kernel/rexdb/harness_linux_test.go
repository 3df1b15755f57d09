package rexdb

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/regextest"
)

const (
	singleShot     = 1
	maxLength      = 30720
	udpHeaders     = 42
	ethernetHeader = 14
	// A test run puts all but the first few thousand bytes of a frame into further buffers.
	pastFirstBuffer = 4096
	fromBuffer      = math.MaxUint32
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// compileCaller returns the path of testdata/caller.c built with a header.
func compileCaller(t testing.TB, dir, header string, flags ...string) string {
	t.Helper()
	ok(t, os.WriteFile(filepath.Join(dir, "rex.h"), []byte(header), 0o600))
	object := filepath.Join(dir, "caller.o")
	testbed.CompileBPF(t, "testdata/caller.c", object, append(flags, "-I", dir)...)
	return object
}

// objectFolders are where TestOnOldKernel leaves the caller, since the virtual machine has no compiler.
const objectFolders = "baleen-caller-*"

var callerSpec *ebpf.CollectionSpec

// currentCaller is built once, with the header of this release.
func currentCaller(t testing.TB) *ebpf.CollectionSpec {
	t.Helper()
	if callerSpec == nil {
		var objects []string
		if testbed.InVM() {
			objects, _ = filepath.Glob(filepath.Join("/tmp", objectFolders, "caller.o"))
		} else {
			objects = []string{compileCaller(t, t.TempDir(), Header())}
		}
		var err error
		callerSpec, err = ebpf.LoadCollectionSpec(objects[0])
		ok(t, err)
	}
	return callerSpec
}

func newStore(t testing.TB) Store {
	return Store{Path: filepath.Join(testbed.MountBPF(t), "baleen")}
}

// A caller is the programs of testdata/caller.c, loaded by cilium/ebpf.
type caller struct {
	t testing.TB
	Store
	*ebpf.Collection
}

// newCaller loads one of the programs, and makes the map of databases as a program's own loader does.
func newCaller(t testing.TB, spec *ebpf.CollectionSpec, program string) *caller {
	t.Helper()
	spec = spec.Copy()
	spec.Programs = map[string]*ebpf.ProgramSpec{program: spec.Programs[program]}
	c := &caller{t: t, Store: newStore(t)}
	var err error
	c.Collection, err = ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{Programs: ebpf.ProgramOptions{LogLevel: ebpf.LogLevelStats}})
	if err != nil {
		_, err = ebpf.NewCollection(spec) // for a log of each instruction
	}
	if refusal, refused := errors.AsType[*ebpf.VerifierError](err); refused {
		t.Fatalf("%-50v", refusal)
	}
	ok(t, err)
	t.Cleanup(c.Close)
	ok(t, os.Mkdir(c.Path, 0o700))
	ok(t, c.Maps[MapName].Pin(filepath.Join(c.Path, MapName)))
	return c
}

// load replaces database 1, which is the one that agree scans.
func (c *caller) load(lines ...string) *regex.Database {
	c.t.Helper()
	db := regextest.Compile(c.t, lines...)
	_, err := c.Load(1, db, "")
	ok(c.t, err)
	return db
}

// A call is struct call.
type call struct {
	Offset, Length          uint32
	Err                     int32
	_                       uint32
	Database, Flags, Events uint32
	_                       uint32
	Expression              uint32
	_                       uint32
	From, To, EventFlags    uint64
}

func (c call) event() regex.Event {
	return regex.Event{ID: c.Expression, Start: int(c.From), End: int(c.To)}
}

func (c *caller) call(request call, frame []byte) (answer call) {
	c.t.Helper()
	ok(c.t, c.Maps["calls"].Put(uint32(0), request))
	_, err := c.Programs["asked"].Run(&ebpf.RunOptions{Data: frame})
	ok(c.t, err)
	ok(c.t, c.Maps["calls"].Lookup(uint32(0), &answer))
	return answer
}

// agree scans a text in every way, amid bytes that the scan must not see, and expects the given events.
func (c *caller) agree(text, decoy []byte, want []regex.Event) bool {
	c.t.Helper()
	buffer := make([]byte, c.Maps["buffers"].ValueSize())
	copy(buffer, slices.Concat(text, decoy))
	ok(c.t, c.Maps["buffers"].Put(uint32(0), buffer))
	for _, lead := range []int{0, udpHeaders, pastFirstBuffer - 600, fromBuffer} {
		request, frame := call{Offset: fromBuffer, Length: uint32(len(text)), Database: 1}, make([]byte, udpHeaders)
		if lead != fromBuffer {
			request.Offset, frame = uint32(lead+len(decoy)), slices.Concat(make([]byte, lead), decoy, text, decoy)
			frame = append(frame, make([]byte, max(ethernetHeader-len(frame), 0))...)
		}
		all := c.call(request, frame)
		request.Flags = singleShot
		one := c.call(request, frame)
		right := all.Err == 0 && one.Err == 0 && int(all.Events) == len(want) && int(one.Events) == min(len(want), 1)
		if right && len(want) > 0 {
			right = slices.Contains(want, one.event()) && slices.Contains(want, all.event()) && int(all.To) == want[len(want)-1].End
		}
		if !right {
			c.t.Errorf("on %.300q: got\n%+v\n%+v\nwant %d events: %.300s", text, all, one, len(want), fmt.Sprint(want))
			return false
		}
	}
	return true
}
