package config

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Text that was copied from a web page or a chat often has characters that the YAML library cannot explain.

// oddSpace matches a character that looks like a space or like nothing, and that YAML treats as a letter.
const oddSpace = `[\x{a0}\x{2000}-\x{200b}\x{202f}\x{2060}\x{3000}]`

var (
	oddSpaceBeforeComment = regexp.MustCompile(`^[^#]*?(` + oddSpace + `)`)
	misplacedOddSpace     = regexp.MustCompile(`(?:^-?|:)(` + oddSpace + `)|(` + oddSpace + `)$`)
	tabIndent             = regexp.MustCompile(`^ *\t`)
	lineInError           = regexp.MustCompile(`^yaml: line (\d+):`)
)

// explainSyntax returns the error for a file that does not parse, with a pasting mistake named if there is one.
func explainSyntax(file string, data []byte, err error) error {
	var errorLine int
	if match := lineInError.FindStringSubmatch(err.Error()); match != nil {
		errorLine, _ = strconv.Atoi(match[1]) // the pattern admits only digits
	}
	for i, line := range strings.Split(strings.TrimPrefix(string(data), "\ufeff"), "\n") {
		number, space := i+1, oddSpaceBeforeComment.FindStringSubmatch(line)
		switch {
		case strings.HasPrefix(line, "```"), strings.HasPrefix(line, "~~~"):
			return fmt.Errorf("%s:%d: this line is a Markdown code fence, not YAML; remove it", file, number)
		case space != nil:
			return oddSpaceError(file, number, space[1])
		// Tabs are valid in JSON and inside a value. The library reports the line of the tab, or an earlier one.
		case tabIndent.MatchString(line) && number >= errorLine && mayBeTab(err):
			return fmt.Errorf("%s:%d: this line is indented with a tab; YAML needs spaces", file, number)
		}
	}
	return fmt.Errorf("%s: %w", file, err)
}

func mayBeTab(err error) bool {
	return strings.Contains(err.Error(), "tab character") || strings.Contains(err.Error(), "cannot start any token")
}

// findOddSpace reports an odd space that would silently become part of an unquoted key or value.
func findOddSpace(file string, node *yaml.Node) error {
	if match := misplacedOddSpace.FindStringSubmatch(node.Value); match != nil && node.Style == 0 {
		return oddSpaceError(file, node.Line, match[1]+match[2])
	}
	for _, child := range node.Content {
		if err := findOddSpace(file, child); err != nil {
			return err
		}
	}
	return nil
}

func oddSpaceError(file string, line int, space string) error {
	r, name := []rune(space)[0], "a special space character"
	if r == '\u00a0' || r == '\u202f' {
		name = "a no-break space"
	}
	return fmt.Errorf("%s:%d: this line contains %s (%U); replace it with a normal space", file, line, name, r)
}
