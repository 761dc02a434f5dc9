package report

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

// Interactive reports whether a person can be asked. There is no prompt without a terminal.
func (p *Printer) Interactive() bool { return p.fleet == nil && isTerminal(p.In) && isTerminal(p.Err) }

// Ask returns a person's answer, or the suggestion if they only press Enter.
// The hints are shown above the question.
func (p *Printer) Ask(ctx context.Context, question, suggestion string, hints ...string) (string, error) {
	lines := append(cleanAll(hints), fmt.Sprintf("%s [%s]: ", clean(question), clean(suggestion)))
	answer, err := p.read(ctx, strings.Join(lines, "\n"))
	return cmp.Or(answer, suggestion), err
}

// Confirm returns ErrDeclined unless a person says yes.
func (p *Printer) Confirm(ctx context.Context, question string) error {
	answer, err := p.read(ctx, "\n"+clean(question)+" [y/N]: ")
	answer = strings.ToLower(answer)
	if err == nil && answer != "y" && answer != "yes" {
		return ErrDeclined
	}
	return err
}

func (p *Printer) read(ctx context.Context, prompt string) (string, error) {
	p.write(p.Err, Wrap(prompt, widthOf(p.Err)))
	// A terminal gives one line per read. The read cannot be cancelled, so an interrupt leaves it behind.
	lines := make(chan string, 1)
	go func() {
		buffer := make([]byte, 4096)
		n, _ := p.In.Read(buffer)
		lines <- string(buffer[:n])
	}()
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case line := <-lines:
		if line == "" { // Ctrl-D
			return "", ErrDeclined
		}
		return strings.TrimSpace(line), nil
	}
}
