package secret

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// No pattern asks for a word's start: in a log line, a credential may follow \n or %3D.
	token = regexp.MustCompile(strings.Join([]string{
		// Installation tokens contain a JWT, so dots and dashes belong to a token.
		`(gh[pousr]_|github_pat_|glpat-|gldt-)[\w.-]{20,}`,
		`eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*`, // a JWT: an App's, or a ServiceAccount's
		`AGE-SECRET-KEY-[A-Z0-9-]+`,
		`/hook/[0-9a-f]{64}`,
	}, "|"))
	// Whoever has a chat's webhook address can post to it.
	chatAddress = regexp.MustCompile(`(hooks\.slack\.com|discord(?:app)?\.com/api/webhooks|webhook\.office\.com|logic\.azure\.com(?::443)?|chat\.googleapis\.com)/[^\s"']+`)
	// YAML may fold a line at any space.
	privateKey  = regexp.MustCompile(`(?s)-----BEGIN\s[A-Z\s]*PRIVATE\s+KEY[A-Z\s]*-----.*?(-----END\s[A-Z\s]*PRIVATE\s+KEY[A-Z\s]*-----|$)`)
	urlPassword = regexp.MustCompile(`(://[^/\s:]*:)[^/\s]+@`)
	// Many hosts take a token in place of the user, whose name is never this long.
	urlToken = regexp.MustCompile(`(://)[\w%=-]{26,}((?::\*\*\*|:)?@)`)
	word     = regexp.MustCompile(`[A-Za-z0-9]+`)
	urlPath  = regexp.MustCompile(`(://[^/?\s"']+)[/?][^\s"']+`)
)

// Redact masks what looks like a credential in text that others wrote, such as
// a log line or a server's message.
func Redact(text string) string {
	text = privateKey.ReplaceAllString(text, Mask)
	text = urlPassword.ReplaceAllString(text, "${1}"+Mask+"@")
	text = urlToken.ReplaceAllString(text, "${1}"+Mask+"${2}")
	text = chatAddress.ReplaceAllString(text, "${1}/"+Mask)
	return token.ReplaceAllString(text, Mask)
}

// RedactPaths leaves only the host of each URL, for text in which an address may itself be the secret.
func RedactPaths(text string) string { return urlPath.ReplaceAllString(text, "${1}/"+Mask) }

// Hide masks known values in text that may quote them.
// A value as short as "eu" or "1" is masked only where it is a whole word, or no message could be read.
func Hide(text string, values []Value) string {
	const short = 5
	// The longest goes first, since one value may contain another.
	for _, value := range slices.SortedFunc(slices.Values(values), func(a, b Value) int { return len(b) - len(a) }) {
		// Flux drops a value's line breaks when it substitutes it.
		plain := strings.TrimSpace(strings.ReplaceAll(value.Reveal(), "\n", ""))
		quoted := strconv.Quote(plain)
		quoted = quoted[1 : len(quoted)-1]
		switch {
		case plain == "":
		case len(plain) <= short && word.FindString(plain) == plain:
			text = word.ReplaceAllStringFunc(text, func(found string) string {
				if found == plain {
					return Mask
				}
				return found
			})
		default:
			text = strings.NewReplacer(quoted, Mask, plain, Mask).Replace(text)
		}
	}
	return text
}
