package report

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
)

// job is the step of a GitHub Actions job that a run is part of. Its fields are paths.
type job struct{ workspace, summary, outputs string }

// findJob returns nil outside GitHub Actions, and for streams that the runner does not read, such as a test's.
func findJob(streams Streams) *job {
	if os.Getenv("GITHUB_ACTIONS") != "true" || streams.Err != os.Stderr {
		return nil
	}
	return &job{
		workspace: os.Getenv("GITHUB_WORKSPACE"), summary: os.Getenv("GITHUB_STEP_SUMMARY"),
		outputs: os.Getenv("GITHUB_OUTPUT"),
	}
}

// The runner reads both streams, and obeys a line that contains oldCommand anywhere, or has "::"
// after any white space.
const oldCommand = "##["

var commandStart = regexp.MustCompile(`(?m)^([\pZ\pC]*)::`)

// defuse breaks up whatever the runner would take for a workflow command.
func defuse(text string) string {
	return commandStart.ReplaceAllString(strings.ReplaceAll(ansi.Strip(text), oldCommand, "## ["), "$1: :")
}

// tellJob gives the job its annotations, summary and outputs. A file that cannot be written changes no outcome.
func (p *Printer) tellJob(r *Result) {
	annotations := p.job.annotations(r)
	if err := errors.Join(p.job.addSummary(r), appendTo(p.job.outputs, r.outputs())); err != nil {
		annotations = append(annotations,
			annotation{level: "warning", title: "fluxstrap", text: clean("cannot report to the job: " + err.Error())})
	}
	for _, a := range annotations {
		_, _ = fmt.Fprintln(p.Err, a) // there is nowhere to report a closed stream
	}
}

type annotation struct{ level, title, file, line, text string }

func (a annotation) String() string {
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", oldCommand, "## [").Replace
	property := func(text string) string { return strings.NewReplacer(":", "%3A", ",", "%2C").Replace(data(text)) }
	properties := "title=" + property(a.title)
	if a.file != "" {
		properties += ",file=" + property(a.file)
	}
	if a.line != "" {
		properties += ",line=" + a.line
	}
	return "::" + a.level + " " + properties + "::" + data(a.text)
}

func (j *job) annotations(result *Result) (all []annotation) {
	for _, r := range result.runs() {
		title := strings.TrimSpace("fluxstrap " + r.Cluster)
		for _, f := range r.Findings {
			if level := map[finding.Status]string{finding.Fail: "error", finding.Warn: "warning"}[f.Status]; level != "" {
				a := annotation{level: level, title: title + ": " + string(f.ID), file: f.File, text: inFull(f)}
				if f.Line > 0 {
					a.line = strconv.Itoa(f.Line)
				}
				// Clusters that share a file share its mistakes, and GitHub shows only ten annotations of a level.
				same := func(b annotation) bool { return b.file == a.file && b.line == a.line && b.text == a.text }
				if a.file == "" || !slices.ContainsFunc(all, same) {
					all = append(all, a)
				}
			}
		}
		for _, text := range r.Errors {
			a := annotation{level: "error", title: title, text: text}
			if r.Outcome == BadUsage {
				a.file, a.line = j.place(text)
			}
			all = append(all, a)
		}
		switch explained := len(r.Errors)+len(r.Findings.Failures())+len(r.Clusters) > 0; {
		case explained, r.ExitCode == 0:
		case r.Outcome == Waiting:
			all = append(all, annotation{level: "notice", title: title, text: r.Message})
		default:
			all = append(all, annotation{level: "error", title: title, text: r.ending()})
		}
	}
	return all
}

// placeInFile matches the start of a config's error: our own form, and the YAML library's.
var placeInFile = regexp.MustCompile(`^(.+?)(?::|: yaml: line )(\d+): `)

// place returns the file and line that an error starts with, if the file is in the workspace.
// GitHub wants the path from there.
func (j *job) place(text string) (file, line string) {
	match := placeInFile.FindStringSubmatch(text)
	if match == nil {
		return "", ""
	}
	_, statErr := os.Stat(match[1]) // host:443 is no file
	absolute, absErr := filepath.Abs(match[1])
	file, relErr := filepath.Rel(j.workspace, absolute)
	if cmp.Or(statErr, absErr, relErr) != nil || !filepath.IsLocal(file) {
		return "", ""
	}
	return filepath.ToSlash(file), match[2]
}

// summaryLimit is the most that a step's summary may contain. GitHub drops a longer one whole.
const summaryLimit = 1 << 20

func (j *job) addSummary(r *Result) error {
	const cut = "\n\nThe rest is too long for this page; the log has it.\n\n"
	text := fmt.Sprintf("## fluxstrap %s: %s\n\n%s\n\n", r.Command, r.Outcome, r.markdown())
	room := summaryLimit
	if earlier, err := os.Stat(j.summary); err == nil {
		room -= int(earlier.Size())
	}
	if len(text) <= room {
		const headings = 16 << 10
		return appendTo(j.summary, text+r.markdownDiffs(room-len(text)-headings))
	}
	// Others' text is quoted line by line, so a cut within a line would set it free.
	end := strings.LastIndex(text[:max(room-len(cut), 0)], "\n")
	if end < 0 {
		return errors.New("the step's summary is full")
	}
	return appendTo(j.summary, text[:end]+cut)
}

// outputs are those of the step, a line each.
func (r *Result) outputs() string {
	var url string
	for _, run := range r.runs() {
		url = cmp.Or(url, cmp.Or(run.PullRequest, &PullRequest{}).URL)
	}
	return fmt.Sprintf("outcome=%s\nexit-code=%d\npull-request-url=%s\n", r.Outcome, r.ExitCode, defuse(url))
}

// appendTo writes to a file of the runner's, if the runner has named it.
func appendTo(path, text string) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
