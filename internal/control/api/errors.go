package api

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/baleen-xdp/baleen/client"
	"github.com/baleen-xdp/baleen/internal/control"
	"github.com/baleen-xdp/baleen/internal/inspect/live"
	"github.com/baleen-xdp/baleen/internal/source"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// A refusal is the body of every answer but a success.
type refusal client.Error

func (r *refusal) Error() string { return r.Message }

func (r *refusal) GetStatus() int { return r.Status }

// The library has no other way to give its own errors this form.
func init() {
	huma.DefaultArrayNullable = false
	huma.NewError = func(status int, message string, causes ...error) huma.StatusError {
		const mostCauses = 10
		for _, cause := range causes[:min(len(causes), mostCauses)] {
			if detail, is := errors.AsType[*huma.ErrorDetail](cause); is { // its own text would repeat the whole body
				message += fmt.Sprintf("; %s: %s", source.Abbreviate(detail.Location), detail.Message)
			} else if cause != nil {
				message += "; " + cause.Error()
			}
		}
		return &refusal{Status: status, Message: message}
	}
}

func refusef(status int, format string, args ...any) *refusal {
	return &refusal{Status: status, Message: fmt.Sprintf(format, args...)}
}

func invalidf(format string, args ...any) error {
	return refusef(http.StatusUnprocessableEntity, format, args...)
}

func refusalOf(err error) *refusal {
	if r, is := errors.AsType[*refusal](err); is {
		return r
	}
	r := &refusal{Status: http.StatusConflict, Message: err.Error(), Mistakes: mistakesIn(err)}
	switch kind := control.Classify(err).Kind; {
	case kind == control.UnknownSet || kind == control.Absent || errors.As(err, &live.UnknownNameError{}):
		r.Status = http.StatusNotFound
	case kind != control.Failure:
		r.Status = http.StatusUnprocessableEntity
	}
	return r
}

func mistakesIn(err error) (mistakes []client.Problem) {
	if joined, is := err.(interface{ Unwrap() []error }); is {
		for _, each := range joined.Unwrap() {
			mistakes = append(mistakes, mistakesIn(each)...)
		}
	} else if diagnostic, is := errors.AsType[*source.Diagnostic](err); is {
		mistakes = append(mistakes, problemOf(diagnostic))
	}
	return mistakes
}

func problemOf(d *source.Diagnostic) client.Problem {
	return client.Problem{Message: d.Message, Hint: d.Hint, File: d.File, Line: d.Line, Column: d.Column}
}

func resultOf(count int, warnings warning.List) client.Result {
	return client.Result{Count: count, Warnings: convert(warnings, func(w warning.Warning) client.Problem {
		if w.At.Diagnostic != nil {
			return problemOf(w.At.Diagnostic)
		}
		return client.Problem{Message: w.Text}
	})}
}
