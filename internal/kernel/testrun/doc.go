// Package testrun runs a program in the kernel on frames from user space, by BPF_PROG_TEST_RUN.
// It attaches and pins nothing.
package testrun
