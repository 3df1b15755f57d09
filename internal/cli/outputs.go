package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/baleen-xdp/baleen/internal/capture"
	"github.com/baleen-xdp/baleen/internal/verdict"
)

// A captureOutput receives the packets of one verdict.
type captureOutput struct {
	writer *capture.Writer
	file   *os.File // nil for standard output
}

// regularFile describes a stream if it is an ordinary file.
func regularFile(stream any) fs.FileInfo {
	if file, ok := stream.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info
		}
	}
	return nil
}

// statInputs finds a missing input before any work is done, and returns the files that no output may replace.
func (a *app) statInputs(paths []string) ([]fs.FileInfo, error) {
	var inputs []fs.FileInfo
	for _, path := range paths {
		if path == stdio {
			if info := regularFile(a.Stdin); info != nil {
				inputs = append(inputs, info)
			}
			continue
		}
		info, err := os.Stat(path)
		if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
			pathErr.Op = "open"
			return nil, pathErr
		}
		inputs = append(inputs, info)
	}
	return inputs, nil
}

// isAmong reports whether path is an ordinary file that is one of files, under any name.
func isAmong(path string, files ...fs.FileInfo) bool {
	info, err := os.Stat(path)
	return path != stdio && err == nil && info.Mode().IsRegular() &&
		slices.ContainsFunc(files, func(file fs.FileInfo) bool { return os.SameFile(info, file) })
}

func (j *replayJob) createOutputs(inputs []fs.FileInfo) error {
	for _, path := range []string{j.writePassed, j.writeDropped, j.pagePath} {
		if isAmong(path, inputs...) {
			return usagef("%s is an input of this command, and is not overwritten", path)
		}
	}
	// Two names may be of one file that exists already, or of one that the first creates.
	for _, output := range []struct {
		verdict verdict.Verdict
		path    string
	}{{verdict.Pass, j.writePassed}, {verdict.Drop, j.writeDropped}} {
		if passed, err := os.Stat(j.writePassed); err == nil && isAmong(j.writeDropped, passed) {
			return usagef("--write-passed and --write-dropped name the same file")
		}
		switch output.path {
		case "":
		case stdio:
			j.outputs[output.verdict] = &captureOutput{writer: capture.NewWriter(j.out)}
		default:
			file, err := os.Create(output.path)
			if err != nil {
				return err
			}
			newWriter := capture.NewWriter
			if strings.EqualFold(filepath.Ext(output.path), ".pcapng") {
				newWriter = capture.NewPcapngWriter
			}
			j.outputs[output.verdict] = &captureOutput{newWriter(file), file}
		}
	}
	return nil
}

// closeOutputs returns the errors that are not the one already known.
func (j *replayJob) closeOutputs(known error) error {
	var errs []error
	for _, output := range j.outputs {
		if err := output.writer.Close(); !errors.Is(known, err) {
			errs = append(errs, err)
		}
		if output.file != nil {
			errs = append(errs, output.file.Close())
		}
	}
	return errors.Join(errs...)
}
