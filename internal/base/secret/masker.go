package secret

import (
	"encoding/base64"
	"encoding/json"
	"html"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	// short is the most letters and digits of a value that is masked only as whole words.
	short = 5
	// pieceSize is the fewest letters and digits that are recognised as a part of a longer value.
	pieceSize = 8
	// longestCut is the length of the longest value whose parts are recognised.
	longestCut = 4096
)

// A Masker replaces known values in text. Its zero value knows none, and it is safe for concurrent use.
//
// It compares only letters and digits, in any case. So it also finds a value that was quoted, wrapped into lines,
// or changed by ${VAR//./-} or ${VAR^^}. It finds the parts of a value too, as ${VAR%%.*} leaves them.
type Masker struct {
	mu sync.Mutex
	// spellings has the letters and digits of each way to write a value.
	spellings map[string]string
	pieces    map[string]bool
	// Public names are never masked. A piece is not masked where it consists mostly of public words.
	publicNames, publicWords map[string]bool
}

// Hide masks the values from now on.
func (m *Masker) Hide(values ...Value) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, value := range values {
		text := strings.TrimSpace(value.Reveal())
		if _, known := m.spellings[text]; known || isCommon(text) {
			continue
		}
		if m.spellings == nil {
			m.spellings, m.pieces = map[string]string{}, map[string]bool{}
		}
		// A value of many lines is a file, whose parts are ordinary words.
		cut := len(text) <= longestCut && !strings.Contains(text, "\n")
		for _, spelling := range spellingsOf(text) {
			letters := lettersOf(spelling).text
			m.spellings[spelling] = letters
			for i := 0; cut && i+pieceSize <= len(letters); i++ {
				m.pieces[letters[i:i+pieceSize]] = true
			}
		}
	}
}

// spellingsOf returns a value as Go, JSON, XML, URLs and base64 write it, and as Redact leaves it.
func spellingsOf(value string) []string {
	all := []string{value}
	for _, text := range []string{value, strings.ReplaceAll(value, "\n", "")} { // Flux drops line breaks
		quoted := strconv.Quote(text)
		encoded, _ := json.Marshal(text) // a string always encodes
		all = append(all, text, quoted[1:len(quoted)-1], string(encoded[1:len(encoded)-1]),
			html.EscapeString(text), url.QueryEscape(text), url.PathEscape(text))
	}
	if len(value) > short {
		for offset := range 3 { // inside longer text, a value may start at any byte of a base64 group
			all = append(all, base64.RawStdEncoding.EncodeToString([]byte(value[offset:])))
		}
	}
	if redacted := Redact(value); redacted != Mask {
		all = append(all, redacted)
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// Public declares names and paths that do not come from a Secret, such as those of the repository's files.
// A value that equals one of them, or a folder or file in one, is not masked: the gap would give it away.
func (m *Masker) Public(paths ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.publicNames == nil {
		m.publicNames, m.publicWords = map[string]bool{}, map[string]bool{}
	}
	for _, whole := range paths {
		whole = strings.ToLower(whole)
		for _, name := range append(strings.Split(whole, "/"), whole) {
			if m.publicNames[name] {
				continue
			}
			m.publicNames[name] = true
			if extension := path.Ext(name); extension == ".yaml" || extension == ".yml" {
				m.publicNames[strings.TrimSuffix(name, extension)] = true
			}
			for _, word := range strings.FieldsFunc(name, isSeparator) {
				m.publicWords[word] = true
			}
		}
	}
}

// Mask returns text with Mask in place of each known value. The number of lines stays the same.
func (m *Masker) Mask(text string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.spellings) == 0 {
		return text
	}
	hidden, in := make([]bool, len(text)), lettersOf(text)
	for spelling, letters := range m.spellings {
		if m.publicNames[strings.ToLower(spelling)] {
			continue
		}
		if strings.ContainsFunc(spelling, isSeparator) { // its punctuation is masked too
			for _, at := range occurrences(text, spelling) {
				fill(hidden[at : at+len(spelling)])
			}
		}
		if isCommon(letters) {
			continue
		}
		for _, at := range occurrences(in.text, letters) {
			if end := at + len(letters); len(letters) > short || in.isWholeWords(at, end) {
				fill(hidden[in.origins[at].start:in.origins[end-1].end])
			}
		}
	}
	for at := 0; at+pieceSize <= len(in.text); at++ {
		if end := at + pieceSize; m.pieces[in.text[at:end]] && !m.isMostlyPublic(in.origins[at:end]) {
			fill(hidden[in.origins[at].start:in.origins[end-1].end])
		}
	}
	return replace(text, hidden)
}

func (m *Masker) isMostlyPublic(piece []origin) bool {
	public := 0
	for _, letter := range piece {
		if m.publicWords[letter.word] || isCommon(letter.word) {
			public++
		}
	}
	return public > len(piece)/2
}

// occurrences returns each index of part in text, also those that overlap.
func occurrences(text, part string) (indexes []int) {
	for from := 0; ; {
		i := strings.Index(text[from:], part)
		if i < 0 {
			return indexes
		}
		indexes = append(indexes, from+i)
		from += i + 1
	}
}

func fill(hidden []bool) {
	for i := range hidden {
		hidden[i] = true
	}
}

var lineContent = regexp.MustCompile(`\S(.*\S)?`)

// replace puts one Mask on each line of each run of hidden bytes.
func replace(text string, hidden []bool) string {
	var result strings.Builder
	for start, end := 0, 0; start < len(text); start = end {
		for end < len(text) && hidden[end] == hidden[start] {
			end++
		}
		run := text[start:end]
		if hidden[start] {
			run = lineContent.ReplaceAllString(run, Mask)
		}
		result.WriteString(run)
	}
	return result.String()
}
