// Testreport reads the output of `go test -json`, and prints what `go test` prints without that flag.
// Since go test does not mention skipped tests, it also appends them to a file, grouped by what they need.
// In strict mode it fails if a test was skipped.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: go test -json PACKAGES | testreport SKIPS_FILE")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "testreport:", err)
		os.Exit(1)
	}
}

func run(skipsPath string) error {
	skipped, err := report(os.Stdin, os.Stdout)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(skipsPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(skipped.String())
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	if len(skipped) > 0 && testbed.Strict() {
		return fmt.Errorf("tests were skipped, which %s=1 forbids", testbed.StrictVariable)
	}
	return nil
}
