// Package duration reads a length of time, as policies and flags all spell it.
package duration

import (
	"errors"
	"math"
	"regexp"
	"strings"
	"time"
)

// Day is always 24 hours.
const Day = 24 * time.Hour

// The errors of Parse.
var (
	ErrSyntax   = errors.New("write a time as 250ms, 1h30m or 90d, or as a number of seconds")
	ErrNegative = errors.New("a time cannot be negative")
	ErrTooLong  = errors.New("a time cannot be longer than 292 years")
)

const (
	numberPattern = `(\d+\.?\d*|\.\d+)`
	termPattern   = numberPattern + `(ns|us|µs|μs|ms|s|m|h|d)`
)

var (
	term    = regexp.MustCompile(termPattern)
	terms   = regexp.MustCompile(`^[+-]?(` + termPattern + `)+$`)
	seconds = regexp.MustCompile(`^[+-]?` + numberPattern + `$`)
)

// Parse takes what time.ParseDuration does, the unit d, and a bare number of seconds, but nothing below zero.
func Parse(text string) (time.Duration, error) {
	if seconds.MatchString(text) {
		text += "s"
	}
	if !terms.MatchString(text) {
		return 0, ErrSyntax
	}
	if text[0] == '-' && strings.ContainsAny(text, "123456789") {
		return 0, ErrNegative
	}
	var total time.Duration
	for _, parts := range term.FindAllStringSubmatch(text, -1) {
		number, unit, scale := parts[1], parts[2], time.Duration(1)
		if unit == "d" {
			unit, scale = "h", Day/time.Hour
		}
		length, err := time.ParseDuration(number + unit) // the syntax is right, so only overflow is left
		if err != nil || length > (math.MaxInt64-total)/scale {
			return 0, ErrTooLong
		}
		total += length * scale
	}
	return total, nil
}
