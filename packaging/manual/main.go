// Manual writes the manual page and the shell completions into a folder. Both come from the commands themselves.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/baleen-xdp/baleen/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manual FOLDER")
		os.Exit(2)
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}

func write(dir string) error {
	root := cli.Commands()
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "baleen.1"), []byte(manual(root)), 0o644),
		root.GenBashCompletionFileV2(filepath.Join(dir, "baleen.bash"), true),
		root.GenZshCompletionFile(filepath.Join(dir, "baleen.zsh")),
		root.GenFishCompletionFile(filepath.Join(dir, "baleen.fish"), true),
	)
}
