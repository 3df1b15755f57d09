//go:build !unix

package top

import "os"

// notifyOfResize has no signal to pass on here, so a new size shows at the next update.
func notifyOfResize(chan<- os.Signal) {}
