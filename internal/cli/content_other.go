//go:build !unix

package cli

import (
	"errors"
	"os"
)

func mapFile(*os.File, int64) (data []byte, unmap func(), err error) {
	return nil, nil, errors.ErrUnsupported
}
