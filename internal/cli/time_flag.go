package cli

import (
	"time"

	"github.com/baleen-xdp/baleen/internal/duration"
)

// A timeFlag is a flag that takes a length of time, spelled as in a policy.
type timeFlag time.Duration

// aTime returns a flag with a default.
func aTime(value *time.Duration, usual time.Duration) *timeFlag {
	*value = usual
	return (*timeFlag)(value)
}

func (f *timeFlag) Type() string { return "time" }

func (f *timeFlag) String() string {
	if *f == 0 {
		return "0" // which pflag's help leaves out as a default
	}
	return time.Duration(*f).String()
}

func (f *timeFlag) Set(text string) error {
	length, err := duration.Parse(text)
	*f = timeFlag(length)
	return err
}
