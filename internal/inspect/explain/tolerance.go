package explain

import (
	"errors"
	"math/big"
	"regexp"
	"strings"
)

// A Tolerance is how many packets may change: a number such as "0", or a share such as "0.1%". An empty one allows any.
type Tolerance string

var toleranceForm = regexp.MustCompile(`^(\d+|(100|\d?\d(\.\d+)?)%)$`)

// ParseTolerance checks the form of a tolerance.
func ParseTolerance(text string) (Tolerance, error) {
	if !toleranceForm.MatchString(text) {
		return "", errors.New("write a number of packets such as 0, or a share such as 0.1%")
	}
	return Tolerance(text), nil
}

func (t Tolerance) String() string { return string(t) }

// Allows computes exactly, so that 7 of 1,000 packets are within 0.7%.
func (t Tolerance) Allows(packets uint64, total int64) bool {
	number, isShare := strings.CutSuffix(string(t), "%")
	allowed, set := new(big.Rat).SetString(number)
	if !set {
		return true
	}
	if isShare {
		allowed.Mul(allowed, big.NewRat(total, 100))
	}
	return new(big.Rat).SetUint64(packets).Cmp(allowed) <= 0
}
