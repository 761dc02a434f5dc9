package secret

import "regexp"

var (
	// Installation tokens hold a JWT, so dots and dashes belong to a token.
	token       = regexp.MustCompile(`\b(gh[pousr]_|github_pat_)[A-Za-z0-9._-]{20,}|AGE-SECRET-KEY-[A-Z0-9-]+|/hook/[0-9a-f]{64}`)
	privateKey  = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|$)`)
	urlPassword = regexp.MustCompile(`(://[^/\s:@]*:)[^/\s]+@`)
)

// Redact masks what looks like a credential in text that others wrote, such as
// a log line or a server's message.
func Redact(text string) string {
	text = privateKey.ReplaceAllString(text, Mask)
	text = token.ReplaceAllString(text, Mask)
	return urlPassword.ReplaceAllString(text, "${1}"+Mask+"@")
}
