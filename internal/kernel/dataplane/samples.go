package dataplane

import "errors"

// ErrNothingToSample says that the namespace has no filter.
var ErrNothingToSample = errors.New("no filter is attached: run `baleen apply` first")
