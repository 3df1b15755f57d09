package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func TestStandardProfilesCanBeCopied(t *testing.T) {
	s := newShell(t)
	rows := strings.Split(strings.TrimSpace(s.run(0, "profile", "list").says().stdout), "\n")[1:]
	if len(rows) != 11 {
		t.Fatalf("the list is %q", rows)
	}
	schema, standard, copied, profiles := s.read(testbed.Root(t, "schema/policy.schema.json")), "", "", ""
	for i, row := range rows {
		name := strings.Fields(row)[0]
		if !strings.Contains(schema, `"`+name+`"`) {
			t.Errorf("the schema lacks %s", name)
		}
		route := fmt.Sprintf("  - {name: r%d, match: dst host 192.0.2.%[1]d, params: {newcomers: 1/s, strays: 2/s, each: 3/s, trust: 4s}, profile: ", i)
		standard, copied = standard+route+name+"}\n", copied+route+name[len("std/"):]+"}\n"
		profiles += "\n  " + name[len("std/"):] + ":" + strings.ReplaceAll("\n"+s.run(0, "profile", "show", name).says().stdout, "\n", "\n    ")
	}
	want := s.run(0, "check", s.write("p.yaml", "version: 1\nroutes:\n"+standard)).says().stdout
	s.run(0, "check", s.write("p.yaml", "version: 1\nroutes:\n"+copied+"profiles:"+profiles)).says().prints(want)
	s.run(2, "profile", "show", "std/sauce").says("no standard profile")
	s.run(2, "check", s.write("p.yaml", "version: 1\nroutes: [{profile: std/sorce}]")).says("p.yaml:2:20", `did you mean "std/source"?`)
	s.run(2, "check", s.write("p.yaml", "version: 1\nroutes: [{profile: std/dns, params: {newcomers: fast}}]")).says("p.yaml:2:49", "is not a rate")
}
