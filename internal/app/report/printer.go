package report

import (
	"cmp"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"unicode"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// Streams are a process's standard streams.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
	// Plugin says that the program runs as a plugin of the flux CLI, so that its commands start with "flux strap".
	Plugin bool
}

var ownCommand = regexp.MustCompile(
	`\bfluxstrap (install|preflight|check|verify|doctor|rotate|uninstall|init|profiles|images|explain|version|--help)\b`)

// Commands spells the commands in a text as the user must type them.
func (s Streams) Commands(text string) string {
	if !s.Plugin {
		return text
	}
	return ownCommand.ReplaceAllString(text, "flux strap $1")
}

func isTerminal[T any](stream T) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Printer shows one run.
type Printer struct {
	Streams
	output  config.Output
	verbose bool
	// width is where lines of the result wrap; zero for nowhere.
	width int
	// live says that each line of progress overwrites the one before.
	live bool
	// job is nil outside GitHub Actions.
	job *job

	mu      sync.Mutex
	pending bool // a live line is on the screen
	result  Result
	// secrets is shared by the Printers of a fleet.
	secrets *secret.Masker

	// fleet is the Printer that a Member shows through, and held what it has yet to show.
	fleet *Printer
	held  strings.Builder
}

// New returns a Printer for one run of a command.
func New(streams Streams, command string, run config.Run) *Printer {
	return &Printer{
		Streams: streams, output: cmp.Or(run.Output, config.Text), verbose: run.Verbose,
		live:   isTerminal(streams.Err) && os.Getenv("NO_COLOR") == "",
		width:  widthOf(streams.Out),
		job:    findJob(streams),
		result: newResult(command), secrets: newMasker(),
	}
}

// clean makes text from a cluster, a repository or a server safe to show, on one line.
func clean(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return ' '
		}
		return r
	}, secret.Redact(strings.TrimRight(ansi.Strip(text), "\r\n")))
}

func cleanAll(lines []string) []string {
	var cleaned []string
	for _, text := range lines {
		for line := range strings.Lines(secret.Redact(text)) {
			cleaned = append(cleaned, clean(line))
		}
	}
	return cleaned
}

// Styles. lipgloss drops them if the stream is not a terminal, or NO_COLOR is set.
func good(text string) string  { return lipgloss.NewStyle().Foreground(lipgloss.Green).Render(text) }
func risky(text string) string { return lipgloss.NewStyle().Foreground(lipgloss.Yellow).Render(text) }
func bad(text string) string   { return lipgloss.NewStyle().Foreground(lipgloss.Red).Render(text) }
func faint(text string) string { return lipgloss.NewStyle().Faint(true).Render(text) }

func bold(text string) string {
	if text == "" { // the escape codes alone would count as a word
		return ""
	}
	return lipgloss.NewStyle().Bold(true).Render(text)
}

// print writes lines of the result, wrapped for the terminal, unless the result is one document.
func (p *Printer) print(lines ...string) {
	p.printVerbatim(Wrap(p.Commands(strings.Join(lines, "\n")), p.width))
}

// printVerbatim is print for text that must stay as it is, such as a diff or a key.
func (p *Printer) printVerbatim(lines ...string) {
	text := strings.Join(lines, "\n") + "\n"
	switch {
	case p.output != config.Text:
	case p.fleet != nil:
		p.held.WriteString(text)
	default:
		p.write(p.Out, text)
	}
}

// remark writes a line to stderr, after its mark.
func (p *Printer) remark(mark, text string) {
	p.write(p.Err, Wrap(mark+" "+hang+p.Commands(text), widthOf(p.Err))+"\n")
}

// write is the only way by which text reaches a stream.
func (p *Printer) write(to io.Writer, text string) {
	text = p.secrets.Mask(text)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending {
		_, _ = io.WriteString(p.Err, "\r"+ansi.EraseEntireLine)
	}
	p.pending = false
	if p.job != nil {
		text = defuse(text)
	}
	_, _ = lipgloss.Fprint(to, text) // there is nowhere to report a closed stream
}

// Progress shows an event. It may be called from several goroutines.
func (p *Printer) Progress(event finding.Event) {
	if event.Kind == finding.SecretsRead {
		p.Hide(event.Secrets)
		return
	}
	text := clean(event.Text)
	p.announce(event.Kind, text)
	if event.Kind == finding.Changed {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.result.Changes = append(p.result.Changes, text)
	}
}

func (p *Printer) announce(kind finding.EventKind, text string) {
	switch {
	case p.fleet != nil:
		p.fleet.announce(kind, p.result.Cluster+": "+text)
	case kind == finding.Noted:
		p.remark(risky("!"), text)
	case kind == finding.Changed:
		p.remark(good("·"), text)
	case p.live:
		text = p.secrets.Mask(text) // a value that is cut short could not be recognised
		p.write(p.Err, faint("… "+ansi.Truncate(text, max(widthOf(p.Err), minWidth)-3, "")))
	default:
		p.remark("…", text)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending = p.live && kind == finding.Started
}

// ForgetFindings forgets the findings of a plan that is about to be made again.
func (p *Printer) ForgetFindings() { p.result.Findings = finding.List{} }

// PullRequest notes where the run's commit waits.
func (p *Printer) PullRequest(request PullRequest) {
	request.URL = clean(request.URL)
	p.result.PullRequest = &request
}

// PublicKey shows a key for a person to register, on a line of its own to copy from.
func (p *Printer) PublicKey(key, instruction string) {
	p.Public(key) // a Secret may contain another key, which starts with the same characters
	p.result.PublicKey = clean(key)
	p.print(bold(clean(instruction)), "")
	p.printVerbatim(p.result.PublicKey)
	if p.output != config.Text || p.fleet != nil { // a run that waits has shown no result yet
		text := clean(instruction + " " + key)
		if p.fleet != nil {
			text = p.result.Cluster + ": " + text
		}
		cmp.Or(p.fleet, p).write(p.Err, risky("!")+" "+text+"\n")
	}
}
