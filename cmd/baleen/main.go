// Baleen drops flood traffic at XDP, by a policy of addresses, ports and payload patterns.
package main

import (
	"os"

	"github.com/baleen-xdp/baleen/internal/cli"
)

func main() {
	os.Exit(cli.Run(cli.Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv}, os.Args[1:]))
}
