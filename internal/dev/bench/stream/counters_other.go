//go:build !linux

package stream

func (t Timer) turn(frames int) Cost { return Cost{Nanoseconds: t.Run(frames)} }
