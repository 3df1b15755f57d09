package cli

import (
	"github.com/baleen-xdp/baleen/internal/compiler"
	"github.com/baleen-xdp/baleen/internal/escape"
)

type costJSON struct {
	Instructions int        `json:"instructions"`
	FrameBytes   int        `json:"frame_bytes"`
	Parts        []partJSON `json:"parts"`
}

type partJSON struct {
	Kind         string `json:"kind"`
	List         string `json:"list,omitempty"`
	Instructions int    `json:"instructions"`
}

func newCostJSON(cost compiler.Cost) costJSON {
	result := costJSON{Instructions: cost.Instructions, FrameBytes: compiler.CostFrame}
	for _, part := range cost.Parts {
		result.Parts = append(result.Parts, partJSON{string(part.Kind), part.List, part.Instructions})
	}
	return result
}

func (a *app) printCost(cost compiler.Cost) {
	largest := cost.Parts[0]
	name := string(largest.Kind)
	if largest.List != "" {
		name += " " + escape.Line(shortened(largest.List))
	}
	a.printf("a frame of up to %d bytes costs at most %d instructions, %d%% of them for %s\n",
		compiler.CostFrame, cost.Instructions, 100*largest.Instructions/cost.Instructions, name)
}
