package control

import "context"

// A call is an operation that may never return, such as a read from a hung file system, on a goroutine of its own.
type call[T any] struct {
	done  chan struct{}
	value T
	err   error
}

func startCall[T any](operation func() (T, error)) *call[T] {
	c := &call[T]{done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.value, c.err = operation()
	}()
	return c
}

// wait gives up when the context ends. The call goes on, and may be waited for again.
func (c *call[T]) wait(ctx context.Context) (value T, err error) {
	select {
	case <-c.done:
		return c.value, c.err
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

func (c *call[T]) returned() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}
