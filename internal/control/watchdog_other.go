//go:build !linux

package control

import "syscall"

func ownSession() *syscall.SysProcAttr { return nil }
