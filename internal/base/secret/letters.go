package secret

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// letters is a text without its spaces and punctuation, in lower case.
type letters struct {
	text string
	// origins has an entry for each byte of text.
	origins []origin
}

// origin is the place of a letter or digit in the full text, and the word that it is part of.
type origin struct {
	start, end int
	word       string
	wordStart  int
}

// wordOrCode matches a word in its group. The letters in a colour code or in a quoted line break are no part of one.
var wordOrCode = regexp.MustCompile(`\x1b\[[\d;]*m|\\+[nrt]|([\pL\pN]+)`)

func isSeparator(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) }

func lettersOf(text string) letters {
	var kept []byte
	var origins []origin
	for _, match := range wordOrCode.FindAllStringSubmatchIndex(text, -1) {
		start, end := match[2], match[3]
		if start < 0 {
			continue
		}
		word := strings.ToLower(text[start:end])
		for i, r := range text[start:end] {
			kept = utf8.AppendRune(kept, unicode.ToLower(r))
			for len(origins) < len(kept) {
				origins = append(origins, origin{start + i, start + i + utf8.RuneLen(r), word, start})
			}
		}
	}
	return letters{string(kept), origins}
}

// isWholeWords reports whether text[start:end] begins and ends where a word does.
func (l letters) isWholeWords(start, end int) bool {
	isBoundary := func(at int) bool {
		return at == 0 || at == len(l.text) || l.origins[at-1].wordStart != l.origins[at].wordStart
	}
	return isBoundary(start) && isBoundary(end)
}
