package expr

import (
	"maps"
	"slices"
)

// ConstantNames returns the names that stand for numbers.
func ConstantNames() []string { return slices.Sorted(maps.Keys(constants)) }
