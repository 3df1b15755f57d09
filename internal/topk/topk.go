// Package topk finds the heaviest keys of a stream in fixed memory, such as the busiest sources under a flood of forged ones.
//
// It is the Space-Saving algorithm with eviction in batches: a full table drops its lighter half.
// A key's weight is counted only since it last came in, so it is never too high, and is low by at most MaxError.
package topk

import (
	"cmp"
	"iter"
	"slices"
)

// A Table counts weights by key, and keeps a value of the caller's with each. It serves one goroutine at a time.
type Table[K comparable, V any] struct {
	capacity int
	entries  []Entry[K, V]
	index    map[K]int
	maxError uint64
}

// An Entry is a key with what has been counted since it came in.
type Entry[K comparable, V any] struct {
	Key    K
	Weight uint64
	Value  V
	// missed bounds the key's weight from before it came in.
	missed uint64
}

func (e Entry[K, V]) upperBound() uint64 { return e.Weight + e.missed }

// New returns an empty table for a positive number of keys.
func New[K comparable, V any](capacity int) *Table[K, V] {
	return &Table[K, V]{capacity: capacity, index: map[K]int{}}
}

// Add adds to a key's weight. It returns the key's value, for the caller to update before the next Add.
func (t *Table[K, V]) Add(key K, weight uint64) *V {
	i, known := t.index[key]
	if !known {
		if len(t.entries) == t.capacity {
			t.evict()
		}
		i = len(t.entries)
		t.index[key], t.entries = i, append(t.entries, Entry[K, V]{Key: key, missed: t.maxError})
	}
	t.entries[i].Weight += weight
	return &t.entries[i].Value
}

func (t *Table[K, V]) evict() {
	bounds := make([]uint64, len(t.entries))
	for i, e := range t.entries {
		bounds[i] = e.upperBound()
	}
	slices.Sort(bounds)
	t.maxError = bounds[len(bounds)/2]
	t.entries = slices.DeleteFunc(t.entries, func(e Entry[K, V]) bool { return e.upperBound() <= t.maxError })
	clear(t.index)
	for i, e := range t.entries {
		t.index[e.Key] = i
	}
}

// MaxError is the most that a key can have weighed when it was evicted. It is 0 while every count is exact, and never
// more than 2/capacity of the stream's weight.
func (t *Table[K, V]) MaxError() uint64 { return t.maxError }

// Len is the number of keys in the table.
func (t *Table[K, V]) Len() int { return len(t.entries) }

// All yields the entries in the order in which they came in.
func (t *Table[K, V]) All() iter.Seq[Entry[K, V]] { return slices.Values(t.entries) }

// Heaviest returns up to n entries, the heaviest first. It leaves out those that an evicted key may outweigh.
func (t *Table[K, V]) Heaviest(n int) []Entry[K, V] {
	sure := slices.DeleteFunc(slices.Clone(t.entries), func(e Entry[K, V]) bool { return e.Weight <= t.maxError })
	slices.SortStableFunc(sure, func(a, b Entry[K, V]) int { return cmp.Compare(b.Weight, a.Weight) })
	return sure[:min(n, len(sure))]
}
