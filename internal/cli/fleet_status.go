package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/control/fleet"
	"github.com/baleen-xdp/baleen/internal/escape"
)

type nodeRow struct {
	Name             string          `json:"name"`
	Revision         int64           `json:"revision"`
	State            fleet.NodeState `json:"state"`
	Kernel           string          `json:"kernel"`
	Release          string          `json:"release"`
	Reported         time.Time       `json:"reported"`
	PassedPerSecond  uint64          `json:"passed_per_second"`
	DroppedPerSecond uint64          `json:"dropped_per_second"`
	DropShare        float64         `json:"drop_share"`
	Errors           []string        `json:"errors"`
}

func newNodeRow(node fleet.Status, o fleet.Overview) nodeRow {
	rate := node.PerSecond
	return nodeRow{node.Name, node.Revision.Number, o.StateOf(node), node.Kernel, node.Release, node.Reported, rate.Passed, rate.Dropped, rate.DropShare(), node.Errors()}
}

func (a *app) fleetStatusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status", Short: "Show each live node's revision, kernel, errors and drop rate", Args: operands()}
	asJSON := command.Flags().Bool("json", false, "print JSON")
	return a.onFleet(command, func(j fleetJob, _ []string) error {
		return j.connected(func(ctx context.Context, g *fleet.Group) error {
			overview, err := g.Overview(ctx)
			if err != nil {
				return err
			}
			return j.printOverview(overview, *asJSON)
		})
	})
}

func (j fleetJob) printOverview(o fleet.Overview, asJSON bool) error {
	rows := make([]nodeRow, len(o.Nodes))
	for i, node := range o.Nodes {
		rows[i] = newNodeRow(node, o)
	}
	if asJSON {
		return j.printJSON(struct {
			Version  int       `json:"version"`
			Group    string    `json:"group"`
			Revision int64     `json:"revision"`
			Canary   int64     `json:"canary,omitempty"`
			Nodes    []nodeRow `json:"nodes"`
		}{jsonVersion, j.group, o.Current.Number, o.Canary.Number, rows})
	}
	nodes := newTable(3, "NODE", "REVISION", "STATE", "KERNEL", "PASSED/S", "DROPPED/S", "SHARE")
	states, nodesByError := map[fleet.NodeState]int{}, map[string][]string{}
	for _, row := range rows {
		nodes.add(row.Name, row.Revision, row.State, row.Kernel, row.PassedPerSecond, row.DroppedPerSecond, fmt.Sprintf("%.1f%%", 100*row.DropShare))
		states[row.State]++
		for _, text := range row.Errors {
			nodesByError[text] = append(nodesByError[text], row.Name)
		}
	}
	if len(rows) > 0 {
		j.printf("%s\n", nodes)
	}
	for _, text := range slices.Sorted(maps.Keys(nodesByError)) {
		// The indent keeps one node from writing a line in the name of another.
		j.printf("%s: %s\n", someOf(nodesByError[text]), strings.ReplaceAll(escape.Except(text, "\n"), "\n", "\n  "))
	}
	summary := fmt.Sprintf("%s is at revision %d", j.group, o.Current.Number)
	if o.Current.Number == 0 {
		summary = j.group + " has no revision"
	} else if o.Canary.Number != 0 {
		summary += fmt.Sprintf(", and tries %d", o.Canary.Number)
	}
	summary += "; " + counted(len(rows), "live node")
	for _, state := range slices.Sorted(maps.Keys(states)) {
		summary += fmt.Sprintf(", %d %s", states[state], state)
	}
	j.printf("%s\n", escape.Line(summary))
	return nil
}

type revisionRow struct {
	Revision int64     `json:"revision"`
	State    string    `json:"state"`
	Reason   string    `json:"reason,omitempty"`
	Checksum string    `json:"checksum"`
	Pushed   time.Time `json:"pushed,omitzero"`
	Author   string    `json:"author"`
	Policy   string    `json:"policy"`
	Message  string    `json:"message"`
	Bytes    int64     `json:"bytes"`
}

func newRevisionRow(r fleet.Revision, current int64) revisionRow {
	state, reason := r.State(current)
	return revisionRow{r.Number, state, reason, string(r.Checksum), r.Pushed, r.Author, r.Manifest.Name, r.Message, r.Size}
}

func (a *app) historyCommand() *cobra.Command {
	command := &cobra.Command{Use: "history", Short: "Show the group's revisions, and what became of each", Args: operands()}
	asJSON := command.Flags().Bool("json", false, "print JSON")
	return a.onFleet(command, func(j fleetJob, _ []string) error {
		return j.connected(func(ctx context.Context, g *fleet.Group) error {
			revisions, current, err := g.History(ctx)
			if err != nil {
				return err
			}
			rows := make([]revisionRow, len(revisions))
			for i, r := range revisions {
				rows[i] = newRevisionRow(r, current)
			}
			return j.printHistory(rows, *asJSON)
		})
	})
}

func (j fleetJob) printHistory(rows []revisionRow, asJSON bool) error {
	if asJSON {
		return j.printJSON(struct {
			Version   int           `json:"version"`
			Group     string        `json:"group"`
			Revisions []revisionRow `json:"revisions"`
		}{jsonVersion, j.group, rows})
	}
	if len(rows) == 0 {
		j.printf("%s has no revision\n", j.group)
		return nil
	}
	list := newTable(0, "REVISION", "STATE", "PUSHED", "BY", "CHECKSUM", "NOTE")
	for _, row := range rows {
		pushed, note := "", cmp.Or(row.Message, row.Policy)
		if !row.Pushed.IsZero() {
			pushed = row.Pushed.Local().Format(time.RFC3339)
		}
		if reason, _, _ := strings.Cut(row.Reason, "\n"); reason != "" {
			note = strings.TrimSpace(note + " (" + reason + ")")
		}
		list.add(row.Revision, row.State, pushed, row.Author, fmt.Sprintf("%.12s", row.Checksum), note)
	}
	j.printf("%s", list)
	return nil
}
