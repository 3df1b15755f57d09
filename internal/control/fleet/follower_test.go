package fleet

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
	"github.com/baleen-xdp/baleen/internal/lang/bundle"
)

func TestDamageLeavesNodesOnTheNewestGoodRevision(t *testing.T) {
	shared := newRig(t)
	record := func(r rig, number int64) string {
		return r.etcd.Ctl("get", "--print-value-only", r.numberKey(revisionsPrefix, number))
	}
	for group, c := range map[string]struct {
		damage func(r rig)
		report string
	}{
		"rotten-chunk":   {func(r rig) { r.put(r.policyChunk("new"), "rot") }, "missing or damaged"},
		"swapped-chunk":  {func(r rig) { r.put(r.policyChunk("new"), pack([]byte("version: 1\n"))) }, "missing or damaged"},
		"missing-chunk":  {func(r rig) { r.etcd.Ctl("del", r.policyChunk("new")) }, "missing or damaged"},
		"cut-record":     {func(r rig) { r.put(r.numberKey(revisionsPrefix, 4), record(r, 4)[:100]) }, "not JSON"},
		"edited-record":  {func(r rig) { r.put(r.numberKey(revisionsPrefix, 4), strings.Replace(record(r, 4), "bad", "bed", 1)) }, "checksum"},
		"copied-record":  {func(r rig) { r.put(r.numberKey(revisionsPrefix, 4), record(r, 1)) }, "not that of this revision"},
		"missing-record": {func(r rig) { r.etcd.Ctl("del", r.numberKey(revisionsPrefix, 4)) }, "record cannot be used: it is missing"},
		"later-record":   {func(r rig) { r.put(r.numberKey(revisionsPrefix, 4), `{"format":2}`) }, "a later release"},
		"missing-mark":   {func(r rig) { r.etcd.Ctl("del", r.numberKey(marksPrefix, 4)) }, "mark cannot be used: it is missing"},
		"rotten-mark":    {func(r rig) { r.put(r.numberKey(marksPrefix, 4), `{"format":1}`) }, "no fate"},
	} {
		t.Run(group, func(t *testing.T) {
			r := rig{TB: t, etcd: shared.etcd}.in(group)
			r.push("oldest", "good", "regretted")
			_, _, err := r.Rollback(t.Context(), 0, "me")
			r.ok(err)
			r.push("new")
			old := r.join("old")
			r.runs("new", old)

			c.damage(r)
			fresh := r.join("fresh")
			r.reports("fresh", c.report)
			r.push("new") // mends it, or replaces it
			r.runs("new", fresh)
			if fresh.past() != "good new" || strings.Contains(old.past(), "good") {
				t.Errorf("the fresh node ran %q, and the one that had the revision %q", fresh.past(), old.past())
			}
		})
	}
}

func TestARevisionThatFailsIsReportedAndPassedOver(t *testing.T) {
	r := newRig(t)
	node := r.join("n")
	r.push("a")
	r.runs("a", node)
	if spread := r.wait(r.push("refused").Number); spread.Failed["n"] != "the kernel refuses it" || node.past() != "a" {
		t.Errorf("the node ran %q: %+v", node.past(), spread)
	}
	if spread := r.wait(r.push("b").Number); len(spread.Running) != 1 || len(r.status("n").Errors()) > 0 {
		t.Errorf("after a good push: %+v, %+v", spread, r.status("n"))
	}
	if again := r.push("b"); !again.Unchanged || again.Number != 3 || again.SentChunks != 0 {
		t.Errorf("the same again: %+v", again)
	}
	_, err := r.Wait(t.Context(), 2, patience, func(Rollout) {})
	r.fails(err, "revision 3 has become the current one")
	node.stop()
	if spread := r.wait(3); spread.Nodes() != 0 {
		t.Errorf("a node that has stopped is live: %+v", spread)
	}
}

func TestARevisionReachesNoFileAndNoName(t *testing.T) {
	r := newRig(t)
	file := t.TempDir() + "/list"
	r.ok(os.WriteFile(file, []byte("192.0.2.1\n"), 0o600))
	node := r.join("n")
	for _, text := range []string{
		fmt.Sprintf("version: 1\nsets: {s: {file: %s}}\nrules: [{name: a, match: src net @s, action: drop}]\n", file),
		fmt.Sprintf("version: 1\npatterns: {p: {file: ../../../..%s}}\nrules: [{name: a, match: payload ~ @p, action: drop}]\n", file),
		"version: 1\nrules: [{name: a, match: host friend.invalid, action: drop}]\n",
	} {
		digest := bundle.DigestOf([]byte(text))
		b := &bundle.Bundle{Manifest: bundle.Manifest{Format: bundle.Format, Name: file, Policy: digest}, Contents: map[bundle.Digest][]byte{digest: []byte(text)}}
		if why := r.wait(r.pushDraft(Draft{Bundle: b, Keep: MinKeep}).Number).Failed["n"]; !strings.Contains(why, "not stored with the policy") {
			t.Errorf("the node says %q, and ran %q, of\n%s", why, node.past(), text)
		}
	}
}

func TestGroupsAreApart(t *testing.T) {
	web := newRig(t).in("web")
	webTwo := web.in("web2")
	a, b := web.join("n"), webTwo.join("n")
	web.push("a", "b")
	webTwo.push("c")
	web.runs("b", a)
	web.runs("c", b)
	webTwo.wantHistory("1:released")
	web.wantWhole()
}

func TestANodeFollowsAnEtcdThatStartsAfresh(t *testing.T) {
	r := newRig(t)
	node := r.join("n")
	r.push("a")
	r.ok(r.Add(t.Context(), "bad", []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}, 0))
	for range 50 { // so that the watch waits for a revision that the new etcd is far from
		r.put("elsewhere", "")
	}
	r.ok(r.Add(t.Context(), "bad", []netip.Prefix{netip.MustParsePrefix("192.0.2.0/25")}, 0))
	r.eventually("the node has the entries", func() bool { return len(node.added()) == 2 })
	r.etcd.Kill()
	r.ok(os.RemoveAll(r.etcd.DataDir()))
	testbed.StartEtcd(r.etcd)
	r.eventually("the node reports again", func() bool { return r.status("n").Revision.Number == 1 })
	if len(node.added()) != 2 {
		t.Error("an empty etcd took the entries away")
	}
	r.push("b") // which is revision 1 too
	r.runs("b", node)
}

func TestANodeWithAPasswordOutlastsItsToken(t *testing.T) {
	open := newRig(t, "--snapshot-count", "1") // or else a restart replays the logins, and their tokens hold
	for _, line := range []string{
		"user add root:root", "role add root", "user grant-role root root", "user add n:n", "role add n", "user grant-role n n",
		"role grant-permission n --prefix read /baleen/default/", "role grant-permission n write /baleen/default/nodes/n", "auth enable",
	} {
		open.etcd.Ctl(strings.Fields(line)...)
	}
	r := rig{TB: t, etcd: open.etcd, user: "root"}.in(DefaultGroup)
	node := rig{TB: t, etcd: open.etcd, user: "n"}.in(DefaultGroup).join("n")
	for rule, endToken := range map[string]func(){
		"restarted": func() { r.etcd.Kill(); testbed.StartEtcd(r.etcd) },
		"regranted": func() { r.etcd.Ctl("--user", "root:root", "role", "add", "another") },
	} {
		r.eventually("the node reports", func() bool { return r.status("n").Mode == Following })
		endToken()
		number := r.push(rule).Number
		r.runs(rule, node)
		r.eventually("the node reports it", func() bool { return r.status("n").Revision.Number == number })
	}
}

func TestTwoNodesWithOneNameAreFoundOut(t *testing.T) {
	r := newRig(t)
	r.join("twin")
	r.join("twin")
	pushes := 0
	r.eventually("one complains", func() bool {
		pushes++
		r.push(fmt.Sprint("r", pushes))
		return strings.Contains(fmt.Sprint(r.status("twin").Problems), "another node reports under this name")
	})
}

func TestEntries(t *testing.T) {
	r := newRig(t)
	var many []netip.Prefix
	for i := range maxEntries {
		many = append(many, netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), 32))
	}
	one := []netip.Prefix{netip.MustParsePrefix("2001:db8::/32")}
	r.fails(r.Add(t.Context(), "bad", one, 0), "no revision yet")
	r.push("a")
	r.fails(r.Add(t.Context(), "bed", one, 0), `did you mean "bad"`)
	node := r.join("n")
	has := func(count int) {
		t.Helper()
		r.eventually(fmt.Sprint("the node has ", count, " entries"), func() bool { return len(node.added()) == count })
	}

	r.ok(r.Add(t.Context(), "bad", one, time.Hour))
	has(1)
	if entry := node.added()[0]; !entry.Fleet || entry.Prefix != one[0] || time.Until(entry.Expires).Round(10*time.Minute) != time.Hour {
		t.Errorf("the node has %+v", entry)
	}
	r.fails(r.Add(t.Context(), "bad", many, 0), "the limit is 32768")
	r.ok(r.Add(t.Context(), "bad", many[:300], 0))
	has(301)
	r.fails(r.Delete(t.Context(), "bad", many[:301]), "nothing was deleted")
	r.ok(r.Delete(t.Context(), "bad", many[:299]))
	has(2)
	r.put(r.key(entriesPrefix+"bad/10.0.0.1/8"), encode(thisFormat))
	r.reports("n", "damaged key")
	if has(2); node.past() != "a" {
		t.Errorf("the node loaded %q", node.past())
	}
}
