// Package e2e tests the commands as a user runs them, most of them on the kernel.
package e2e
