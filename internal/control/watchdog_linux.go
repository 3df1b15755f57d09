package control

import "syscall"

// ownSession keeps a process from the signals of the terminal.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
