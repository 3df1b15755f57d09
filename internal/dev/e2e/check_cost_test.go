package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
)

var costLine = regexp.MustCompile(`a frame of up to 1514 bytes costs at most \d+ instructions, \d+% of them for .+\n$`)

// withoutCost takes off the last line of check, whose figures change with the generated code.
func (r result) withoutCost() result {
	r.t.Helper()
	if !costLine.MatchString(r.stdout) {
		r.t.Errorf("no cost ends\n%s", r.stdout)
	}
	r.stdout = costLine.ReplaceAllString(r.stdout, "")
	return r
}

func TestCheckNamesWhatCostsMost(t *testing.T) {
	s := newShell(t)
	policy := s.write("p.yaml", `version: 1
patterns: {cheap: ['/^hello/'], dear: ['/begin.*end/']}
rules:
  - {name: a, match: payload ~ @cheap, action: drop}
  - {name: b, match: payload ~ @dear, limit: {rate: 10/s}, action: drop}
`)
	var got struct {
		Cost struct {
			Instructions int
			FrameBytes   int `json:"frame_bytes"`
			Parts        []struct {
				Kind, List   string
				Instructions int
			}
		}
	}
	if err := json.Unmarshal([]byte(s.run(0, "check", "--json", policy).stdout), &got); err != nil {
		t.Fatal(err)
	}
	sum, shares := 0, map[string]int{}
	for _, part := range got.Cost.Parts {
		sum, shares[part.Kind+part.List] = sum+part.Instructions, part.Instructions
	}
	if sum != got.Cost.Instructions || got.Cost.FrameBytes != 1514 || min(shares["rules"], shares["limits"], shares["patternscheap"]) <= 0 {
		t.Fatalf("got %+v", got.Cost)
	}
	want := fmt.Sprintf("at most %d instructions, %d%% of them for patterns dear\n", sum, 100*shares["patternsdear"]/sum)
	if text := s.run(0, "check", policy).stdout; !strings.HasSuffix(text, want) {
		t.Errorf("got %s, want %s", text, want)
	}
}
