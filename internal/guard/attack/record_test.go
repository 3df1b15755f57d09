package attack

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/capture"
)

func newRecord(t *testing.T) Record {
	return Record{Dir: t.TempDir(), Write: func(path string, content []byte) error { return os.WriteFile(path, content, 0o600) }}
}

func TestRecordForgetsTheOldestThatHaveEnded(t *testing.T) {
	const excess = 3
	record, dawn := newRecord(t), time.Now().Add(-time.Hour)
	for i := range MaxRecorded + excess {
		start := dawn.Add(time.Duration(i) * time.Second)
		e := Event{Kind: Progress, Attack: Attack{ID: fmt.Sprint(i), Start: start, Rules: []Rule{{Expires: start.Add(time.Second)}}}}
		e.Evidence = []capture.Packet{{Data: make([]byte, 60), WireLength: 60, Time: start, Link: capture.Ethernet}}
		switch i {
		case 0:
			e.Attack.Rules[0].Expires = time.Now().Add(time.Hour)
		case MaxRecorded + excess - 1:
			e.Kind = Start
		}
		if err := record.Save(e); err != nil {
			t.Fatal(err)
		}
	}
	attacks, err := record.Read()
	files, _ := os.ReadDir(record.Dir)
	if err != nil || len(attacks) != MaxRecorded || len(files) != 2*MaxRecorded {
		t.Fatalf("%d attacks and %d files are left (%v)", len(attacks), len(files), err)
	}
	if attacks[0].ID != "0" || attacks[0].End != nil || attacks[1].ID != fmt.Sprint(1+excess) || attacks[1].End == nil {
		t.Errorf("the oldest are %+v", attacks[:2])
	}
}

func TestBadFileHidesNoOtherAttack(t *testing.T) {
	for content, want := range map[string]string{`{"format": 2}`: "has format 2", `{"format": 1, "id"`: "damaged", `{}`: "not the record"} {
		record := newRecord(t)
		if err := record.Save(Event{Attack: Attack{ID: "good", Rules: []Rule{{}}}}); err != nil {
			t.Fatal(err)
		}
		if err := record.Write(filepath.Join(record.Dir, "bad.json"), []byte(content)); err != nil {
			t.Fatal(err)
		}
		attacks, err := record.Read()
		if len(attacks) != 1 || err == nil || !strings.Contains(err.Error(), "bad.json") || !strings.Contains(err.Error(), want) {
			t.Errorf("beside %s there are %d attacks, and the error %v", content, len(attacks), err)
		}
	}
}
