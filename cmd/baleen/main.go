// Baleen drops flood traffic at XDP, by a policy of addresses, ports and payload patterns.
package main

import "github.com/baleen-xdp/baleen/internal/cli"

func main() {
	cli.Main()
}
