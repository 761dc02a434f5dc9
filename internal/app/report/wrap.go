package report

import (
	"cmp"
	"io"
	"os"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

const (
	// minWidth is the narrowest layout. A narrower terminal breaks the lines itself.
	minWidth = 80
	// hang marks the column of a line at which its continuation lines start. Text from outside never contains it.
	hang = "\t"
	// minColumn is the narrowest column that is still readable when its text wraps.
	minColumn = 24
)

// widthOf returns the width at which text wraps. It is zero for a pipe or a file, where each message stays on one line.
func widthOf(stream io.Writer) int {
	file, isFile := stream.(*os.File)
	if !isFile {
		return 0
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil || width == 0 {
		return 0
	}
	return max(width, minWidth)
}

// Wrap breaks each line of a text at spaces, so that it fits the width. Zero is no limit.
// A line continues under its first tab, which is removed, or else at its own indentation.
// The library's wrapping also breaks at hyphens, which would split flags, names and URLs that people copy.
func Wrap(text string, width int) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = wrapLine(line, width)
	}
	return strings.Join(lines, "\n")
}

func wrapLine(line string, width int) string {
	head, rest, marked := strings.Cut(line, hang)
	if !marked {
		head, rest = "", line
	}
	words := strings.TrimLeft(rest, " ")
	head += rest[:len(rest)-len(words)]
	if width == 0 || ansi.StringWidth(head+words) <= width {
		return head + words
	}

	column := ansi.StringWidth(head)
	indent := column
	if width-column < minColumn { // the other columns of a table leave no room
		indent, column = 4, width
	}
	var done []string
	current := head
	for i, word := range strings.Split(words, " ") {
		size := ansi.StringWidth(word)
		switch {
		case column > indent && column+1+size > width && word != "":
			done = append(done, strings.TrimRight(current, " "))
			current, column = strings.Repeat(" ", indent), indent
		case i > 0:
			current += " "
			column++
		}
		current += word
		column += size
	}
	return strings.Join(append(done, current), "\n")
}

// columns lines up the rows of a table. Only the last column wraps, so the others stay aligned.
func columns(rows [][]string) string {
	widths := make([]int, len(rows[0])-1)
	for _, row := range rows {
		for i := range widths {
			widths[i] = max(widths[i], ansi.StringWidth(row[i]))
		}
	}
	lines := make([]string, len(rows))
	for n, row := range rows {
		for i, width := range widths {
			lines[n] += row[i] + strings.Repeat(" ", width+2-ansi.StringWidth(row[i]))
		}
		lines[n] += hang + row[len(widths)]
	}
	return strings.Join(lines, "\n")
}

// Width returns the width for text on stdout that should be no wider than limit.
func (s Streams) Width(limit int) int { return min(cmp.Or(widthOf(s.Out), limit), limit) }
