package cli

import (
	"bufio"
	"errors"
	"io/fs"
	"os"

	html "github.com/baleen-xdp/baleen/internal/inspect/report"
)

// A pageOutput is the page of replay --report.
type pageOutput struct {
	*html.Report
	file *os.File // nil for standard output
}

// createPage opens the file before the work, which may be long, and after the other outputs, which it must not be.
func (j *replayJob) createPage() error {
	if j.pagePath == "" {
		return nil
	}
	var others []fs.FileInfo
	for _, output := range j.outputs {
		if output.file != nil {
			others = append(others, regularFile(output.file))
		}
	}
	if isAmong(j.pagePath, others...) {
		return usagef("--report names the same file as another output")
	}
	page := &pageOutput{Report: html.New(j.policy)}
	if j.pagePath != stdio {
		var err error
		if page.file, err = os.Create(j.pagePath); err != nil {
			return err
		}
	}
	j.page = page
	return nil
}

// writePage also tells of the faults, as the page may be read by someone who never saw the command.
func (j *replayJob) writePage(args []string, faults []error) error {
	if j.page == nil {
		return nil
	}
	about := html.About{Policy: inputName(args[0]), Notes: j.notes(), Skipped: j.intake.Skipped(), Attacks: j.replay.Attacks()}
	for _, path := range args[1:] {
		about.Captures = append(about.Captures, inputName(path))
	}
	for _, fault := range faults {
		about.Notes = append(about.Notes, fault.Error())
	}
	out := j.out
	if j.page.file != nil {
		out = bufio.NewWriter(j.page.file)
	}
	var err error
	about.Counters, err = j.replay.Counters()
	if err == nil {
		err = j.page.Write(out, about)
	}
	if err == nil {
		err = out.Flush()
	}
	if j.page.file != nil {
		err = errors.Join(err, j.page.file.Close())
	}
	return err
}
