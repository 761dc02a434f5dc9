package secret

import (
	"regexp"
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
