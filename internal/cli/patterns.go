package cli

import (
	"fmt"

	"github.com/baleen-xdp/baleen/internal/regex"
	"github.com/baleen-xdp/baleen/internal/regex/patternfile"
	"github.com/baleen-xdp/baleen/internal/source"
	"github.com/baleen-xdp/baleen/internal/warning"
)

// loadPatterns compiles a pattern file, and prints its warnings.
func (a *app) loadPatterns(path string) (*regex.Database, error) {
	return a.compilePatterns(path, false)
}

// compilePatterns is loadPatterns that can give every pattern flag L.
func (a *app) compilePatterns(path string, withStarts bool) (*regex.Database, error) {
	file, err := a.readPatterns(path)
	if err != nil {
		return nil, err
	}
	a.progress.show("compiling "+inputName(path), 0, 0)
	list := patternfile.Read(file)
	if withStarts {
		for i := range list.Patterns {
			list.Patterns[i].ReportStart()
		}
	}
	db, err := list.Compile()
	if err != nil {
		return nil, err
	}
	a.printWarnings(warning.OfFile(list.Warnings.List()))
	return db, nil
}

func (a *app) readPatterns(path string) (*source.File, error) {
	if path != stdio {
		return source.Read(path)
	}
	text, err := source.ReadAll(a.Stdin)
	if err != nil {
		return nil, fmt.Errorf("reading the patterns: %w", err)
	}
	return source.Decode(stdinName, string(text))
}
