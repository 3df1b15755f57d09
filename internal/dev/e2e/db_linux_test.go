package e2e

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cilium/ebpf"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/kernel/rexdb"
)

func (s *shell) databases() []rexdb.Info {
	s.Helper()
	var list struct {
		Version   int
		Databases []rexdb.Info
	}
	s.ok(json.Unmarshal([]byte(s.run(0, "db", "list", "--json").stdout), &list))
	if list.Version != 1 || list.Databases == nil {
		s.Errorf("the list is %+v", list)
	}
	return list.Databases
}

func TestDatabaseCommands(t *testing.T) {
	l := newLab(t)
	good, bad := l.write("good.txt", "1:/foo/\n2:/bar/\n"), l.write("bad.txt", "1:/foo(/\n")
	l.run(0, "db", "list").prints("no database is loaded\n")
	l.run(1, "db", "rm", "--id", "10").says("no database has that id")
	l.run(0, "db", "load", "--id", "010", good).prints("database 10: 2 patterns, epoch 1\n").says()
	l.run(0, "db", "load", "--id", "10", "--note", "spring\x1b", good).prints("database 10: 2 patterns, epoch 2\n")

	l.run(2, "db", "load", "--id", "10", bad).says("bad.txt:1:")
	l.run(2, "db", "load", good).says("missing --id N")
	l.run(2, "db", "load", "--id", "-1", good).says("a number from 0")
	l.run(2, "db", "load", "--id", "10", "--note", strings.Repeat("n", 257), good).says("limit is 256")
	l.run(2, "db").says("no command given")
	l.run(0, "apply", l.policy("name: all, action: pass"), "-i", testbed.Interface)
	l.run(0, "detach", "-i", testbed.Interface)
	if list := l.databases(); len(list) != 1 || list[0].ID != 10 || list[0].Epoch != 2 || list[0].Note != "spring\x1b" {
		t.Errorf("the databases are %+v", list)
	}
	if table := l.run(0, "db", "list").stdout; !strings.Contains(table, `spring\x1b`) {
		t.Errorf("the table is\n%s", table)
	}
	l.run(0, "db", "rm", "--id", "10").prints("database 10: removed\n")
	if list := l.databases(); len(list) != 0 {
		t.Errorf("the databases are %+v", list)
	}
}

// TestExampleInC lets bpftool make and pin the map, before any database is loaded.
func TestExampleInC(t *testing.T) {
	s, bpffs := newShell(t), testbed.MountBPF(t)
	s.pinDir = filepath.Join(bpffs, "baleen")
	s.write("rex.h", s.run(0, "db", "header").stdout)
	testbed.CompileBPF(t, testbed.Root(t, "examples/c/blocklist.c"), s.path("blocklist.o"), "-I", s.dir)
	pin := filepath.Join(bpffs, "blocklist")
	load := exec.Command(testbed.NeedTool(t, "bpftool"), "prog", "load", s.path("blocklist.o"), pin, "pinmaps", s.pinDir)
	if output, err := load.CombinedOutput(); err != nil {
		t.Fatalf("bpftool: %v\n%s", err, output)
	}
	program, err := ebpf.LoadPinnedProgram(pin, nil)
	s.ok(err)
	defer func() { s.ok(program.Close()) }()
	drops := func(payload string) bool {
		const xdpDrop = 1
		result, err := program.Run(&ebpf.RunOptions{Data: testbed.Layers{}.UDP(udpPort, []byte(payload))})
		s.ok(err)
		return result == xdpDrop
	}
	jumbo := strings.Repeat("~", 8000)
	if drops("defaultNamingContext") {
		t.Error("it drops without a database")
	}
	s.run(0, "db", "load", "--id", "1", testbed.Root(t, "examples/c/patterns.txt"))
	if !drops("defaultNamingContext") || !drops(jumbo+"defaultNamingContext") || drops("hello") || drops(jumbo) {
		t.Error("it does not drop exactly the packets that match")
	}
}
