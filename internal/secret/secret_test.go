package secret

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestValuePrintsMasked(t *testing.T) {
	holder := struct{ Token Value }{"hunter2"}
	encoded, err := json.Marshal(holder)
	got := fmt.Sprintf("%s %v %+[2]v %[3]q %[3]x %#[3]v", encoded, holder, holder.Token)
	if want := `{"Token":"***"} {***} {Token:***} *** *** ***`; err != nil || got != want || holder.Token.Reveal() != "hunter2" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestRedact(t *testing.T) {
	long := strings.Repeat("a", 32)
	for _, tt := range [][2]string{
		{"bad ghp_" + long + "!", "bad ***!"},
		{"ghs_1_" + long + ".b-c.d github_pat_" + long, "*** ***"},
		{"AGE-SECRET-KEY-1ABC at /hook/" + long + long, "*** at ***"},
		{"https://me:p@ss@git.example/a@b", "https://me:***@git.example/a@b"},
		{"a -----BEGIN EC PRIVATE KEY-----\nx\n-----END EC PRIVATE KEY----- b", "a *** b"},
		{"a -----BEGIN OPENSSH PRIVATE KEY-----\ncut\nshort", "a ***"},
		{"ssh://git@git.example:22/a main@sha1:abc", "ssh://git@git.example:22/a main@sha1:abc"},
	} {
		if got := Redact(tt[0]); got != tt[1] {
			t.Errorf("got %q, want %q", got, tt[1])
		}
	}
}
