package secret

import (
	"regexp"
	"strings"
)

var (
	holdsSecret = regexp.MustCompile(`\bkind\\?["']?\s*:\s*\\?["']?Secret\b|\bsecretGenerator\b`)
	valuesKey   = regexp.MustCompile(`\b(data|stringData|literals)\\?["']?\s*:`)
	// A JSON patch has the key in its path, and the value under another key.
	patchesValues = regexp.MustCompile(`\bpath\\?["']?\s*:\s*\\?["']?/(data|stringData)\b`)
	patchValueKey = regexp.MustCompile(`\b(data|stringData|literals|value)\\?["']?\s*:`)
)

// RedactManifests masks the values of the Secrets in a YAML file, be they objects, patches or generated.
// It works on lines, so that a diff of the file still shows what else has changed.
func RedactManifests(text string) string {
	documents := strings.Split(text, "\n---")
	for i, document := range documents {
		if holdsSecret.MatchString(document) {
			documents[i] = strings.TrimSuffix(maskValues(document+"\n"), "\n")
		}
	}
	return strings.Join(documents, "\n---")
}

func maskValues(document string) string {
	keys := valuesKey
	if patchesValues.MatchString(document) {
		keys = patchValueKey
	}
	var kept strings.Builder
	masking := -1 // the indent of the key whose values are being left out
	for line := range strings.Lines(document) {
		text := strings.TrimLeft(line, " \t")
		indent := len(line) - len(text)
		inside := indent > masking || indent == masking && strings.HasPrefix(text, "-") || strings.HasPrefix(text, "#") ||
			strings.TrimSpace(text) == ""
		if masking >= 0 && inside {
			continue
		}
		masking = -1
		if key := keys.FindStringIndex(line); key != nil {
			masking, line = len(line)-len(strings.TrimLeft(line, " \t-")), line[:key[1]]+" "+Mask+"\n"
		}
		kept.WriteString(line)
	}
	return kept.String()
}
