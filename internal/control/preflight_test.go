package control_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/dev/fakehost"
	"github.com/baleen-xdp/baleen/internal/lang/lint"
)

var (
	ssh  = lint.Connection{Remote: netip.MustParseAddrPort("203.0.113.7:50000"), Local: netip.MustParseAddrPort("192.0.2.1:22")}
	etcd = []netip.AddrPort{netip.MustParseAddrPort("198.51.100.9:2379")}
)

func adding(prefixes ...string) control.SetChange {
	change := control.SetChange{Set: "blocked", SSH: ssh}
	for _, prefix := range prefixes {
		change.Prefixes = append(change.Prefixes, netip.MustParsePrefix(prefix))
	}
	return change
}

func TestApplyServeAndNodesGiveTheSameWarnings(t *testing.T) {
	const text = "version: 1\nsets: {s: [192.0.2.0/24, 203.0.113.0/24, 198.51.100.0/24]}\n" +
		"rules: [{name: s, match: src net @s, action: drop}, {name: mixed, match: udp and port 1 or port 2, action: drop}]\n"
	want := []string{"`and`", "own subnet 192.0.2.0/24", "cuts off the SSH connection", "drops packets from etcd"}
	r := newRig(t)
	node := r.Controller().NewKeeper(control.Duty{Interfaces: []string{eth0}, SSH: ssh})
	_, err := node.NoteEtcd(t.Context(), etcd)
	r.ok(err)

	change := r.change("a", eth0)
	change.Bundle, change.SSH = fakehost.Bundle(t, "a", text), ssh
	warnings, err := r.try(change)
	r.ok(err)
	r.wantWarnings(warnings, want...)

	report, err := node.Adopt(t.Context(), r.revision(1, text), false)
	r.ok(err)
	r.wantWarnings(report.Warnings, want...)

	// A daemon with a file has left the fleet. The second start loads nothing, and still warns.
	duty := r.served(text)
	duty.SSH = ssh
	for range 2 {
		reloaded, err := r.reload(r.Controller().NewKeeper(duty), control.AtStart)
		r.ok(err)
		r.wantWarnings(reloaded.Warnings, want[:3]...)
	}
}

func TestSetChangesGetTheWarningsOfApply(t *testing.T) {
	r := newRig(t)
	_, err := r.Controller().NewKeeper(control.Duty{}).NoteEtcd(t.Context(), etcd)
	r.ok(err)
	r.wantWarnings(r.apply("a", eth0))
	all := []string{"every IPv4 address", "own subnet", "cuts off the SSH connection", "etcd at 198.51.100.9:2379"}
	for prefixes, want := range map[string][]string{
		"0.0.0.0/0":             all,
		"0.0.0.0/1 128.0.0.0/1": all,
		"::/0":                  {"every IPv6 address"},
		"192.0.2.128/25":        {"covers part of this host's own subnet 192.0.2.0/24"},
		"203.0.113.7/32":        all[2:3],
		"198.51.100.0/24":       all[3:],
		"203.0.113.8/32":        nil,
	} {
		r.wantWarnings(r.Controller().CheckSetChange(t.Context(), adding(strings.Fields(prefixes)...)), want...)
	}
}

func TestEntriesOfAnAllowlistAreWarnedOfOnlyWhenDeleted(t *testing.T) {
	r := newRig(t)
	change := r.change("a", eth0)
	change.Bundle = fakehost.Bundle(t, "a", "version: 1\nsets: {admins: []}\nrules: [{name: admins, match: src net @admins, action: pass}]\ndefault: drop\n")
	_, err := r.try(change)
	r.ok(err)
	entry := adding("203.0.113.7/32", "192.0.2.0/24")
	entry.Set = "admins"
	r.wantWarnings(r.Controller().CheckSetChange(t.Context(), entry))
	_, err = r.Controller().ChangeSet(t.Context(), entry)
	r.ok(err)
	entry.Delete = true
	r.wantWarnings(r.Controller().CheckSetChange(t.Context(), entry), "default drops its packets")
}

func TestEtcdMembers(t *testing.T) {
	resolve := func(host string) ([]netip.Addr, error) {
		if host != "etcd.invalid" {
			return nil, errors.New("no such host")
		}
		return []netip.Addr{netip.MustParseAddr("198.51.100.2")}, nil
	}
	urls := []string{"http://198.51.100.1:2379/", "https://etcd.invalid:443", "http://[2001:db8::1]:2379", "http://127.0.0.1:2379", "http://other.invalid:1"}
	if got, want := fmt.Sprint(control.EtcdMembers(urls, resolve)), "[198.51.100.1:2379 198.51.100.2:443 [2001:db8::1]:2379]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
