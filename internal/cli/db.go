package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/baleen-xdp/baleen/internal/control"
)

func (a *app) databases() control.Databases { return control.PlacesIn(a.Getenv).Databases() }

func (a *app) dbCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "db",
		Short: "Manage pattern databases for your own XDP programs",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return errors.New("no command given") },
	}
	command.AddCommand(a.dbLoadCommand(), a.dbListCommand(), a.dbRemoveCommand(), &cobra.Command{
		Use:   "header",
		Short: "Print the C header with which a program scans",
		Args:  operands(),
		RunE: a.run(func([]string) error {
			a.printf("%s", a.databases().Header())
			return nil
		}),
	})
	return command
}

// A databaseID is a flag in decimal, where a number flag would read 010 as 8.
type databaseID uint32

func (id *databaseID) String() string { return fmt.Sprint(uint32(*id)) }
func (*databaseID) Type() string      { return "N" }

func (id *databaseID) Set(text string) error {
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return fmt.Errorf("give a number from 0 to %d", uint32(math.MaxUint32))
	}
	*id = databaseID(n)
	return nil
}

// idFlag adds --id, without which the command does not run.
func idFlag(command *cobra.Command) *databaseID {
	id := new(databaseID)
	command.Flags().Var(id, "id", "the database_id by which programs name it")
	command.PreRunE = func(*cobra.Command, []string) error {
		if !command.Flags().Changed("id") {
			return usagef("missing --id N")
		}
		return nil
	}
	return id
}

func (a *app) dbLoadCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "load --id N PATTERNS",
		Short: "Load a pattern file as a database, or replace one in one step",
		Args:  operands("PATTERNS"),
	}
	id, note := idFlag(command), command.Flags().String("note", "", "a `TEXT` for db list to show")
	command.RunE = a.run(func(args []string) error { return a.dbLoad(uint32(*id), args[0], *note) })
	return command
}

func (a *app) dbLoad(id uint32, path, note string) error {
	if err := a.databases().CheckNote(note); err != nil {
		return usageError{err}
	}
	db, err := a.loadPatterns(path)
	if err != nil {
		return err
	}
	a.progress.show("loading the database into the kernel", 0, 0)
	info, warnings, err := a.databases().Load(a.ctx, id, db, note)
	if a.printWarnings(warnings); err == nil {
		a.printf("database %d: %s, epoch %d\n", id, counted(info.Patterns, "pattern"), info.Epoch)
	}
	return err
}

func (a *app) dbListCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "Show the databases", Args: operands()}
	asJSON := command.Flags().Bool("json", false, "print JSON")
	command.RunE = a.run(func([]string) error { return a.dbList(*asJSON) })
	return command
}

func (a *app) dbList(asJSON bool) error {
	infos, err := a.databases().List()
	switch {
	case err != nil:
		return err
	case asJSON:
		return a.printJSON(struct {
			Version   int                `json:"version"`
			Databases []control.Database `json:"databases"`
		}{jsonVersion, infos})
	case len(infos) == 0:
		a.printf("no database is loaded\n")
		return nil
	}
	databases := newTable(3, "ID", "LOADED", "NOTE", "EPOCH", "PATTERNS", "BYTES")
	for _, info := range infos {
		databases.add(info.ID, info.Loaded.Local().Format(time.RFC3339), info.Note, info.Epoch, info.Patterns, info.Bytes)
	}
	a.printf("%s", databases)
	return nil
}

func (a *app) dbRemoveCommand() *cobra.Command {
	command := &cobra.Command{Use: "rm --id N", Short: "Remove a database", Args: operands()}
	id := idFlag(command)
	command.RunE = a.run(func([]string) error {
		err := a.databases().Remove(uint32(*id))
		if err == nil {
			a.printf("database %s: removed\n", id)
		}
		return err
	})
	return command
}
