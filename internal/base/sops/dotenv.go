package sops

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

func readDotenv(content []byte) ([]node, error) {
	document := node{kind: mapping}
	for line := range strings.SplitSeq(string(content), "\n") {
		name, value, assigns := strings.Cut(line, "=")
		switch {
		case strings.HasPrefix(line, "#"):
			document.children = append(document.children, comments(line)...)
		case assigns:
			document.children = append(document.children, node{key: name, value: strings.ReplaceAll(value, `\n`, "\n")})
		case line != "":
			return nil, errors.New("it has a line that is neither a comment nor NAME=value")
		}
	}
	return []node{document}, nil
}

func writeDotenv(document node) (out []byte, err error) {
	for _, child := range document.children {
		switch child.kind {
		case comment:
			out = fmt.Appendf(out, "#%s\n", child.text())
		case scalar:
			out = fmt.Appendf(out, "%s=%s\n", child.key, strings.ReplaceAll(asText(child.value), "\n", `\n`))
		default:
			return nil, fmt.Errorf("its key %s has a mapping or a list, which a dotenv file cannot express", child.key)
		}
	}
	return out, nil
}

// asText spells a scalar for the formats that have only strings.
func asText(value any) string {
	switch value := value.(type) {
	case time.Time:
		return value.Format(time.RFC3339)
	case float64:
		if text := strconv.FormatFloat(value, 'G', -1, 64); strings.ContainsAny(text, ".E") {
			return text
		}
		return fmt.Sprintf("%.1f", value)
	}
	return fmt.Sprint(value)
}
