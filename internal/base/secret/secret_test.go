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

func TestRedactPaths(t *testing.T) {
	if got, want := RedactPaths(`Post "https://chat.example:8443/a/b?c=d": EOF`), `Post "https://chat.example:8443/***": EOF`; got != want {
		t.Errorf("got %s", got)
	}
}

func TestRedactManifests(t *testing.T) {
	for _, tt := range [][2]string{
		{"kind: Secret # ours\ndata:\n  a: b\n\n# old: c\n  d: |\n    e\ntype: Opaque\n", "kind: Secret # ours\ndata: ***\ntype: Opaque\n"},
		{"{kind: Secret, stringData: {a: b}}\n---\nkind: ConfigMap\ndata: {a: b}", "{kind: Secret, stringData: ***\n---\nkind: ConfigMap\ndata: {a: b}"},
		{"{\n \"data\": {\n  \"a\": \"b\"\n },\n \"kind\": \"Secret\"\n}", "{\n \"data\": ***\n },\n \"kind\": \"Secret\"\n}"},
		{"secretGenerator:\r\n- literals:\r\n  - a=b\r\n  name: c\r\nresources:\r\n- d\r\n", "secretGenerator:\r\n- literals: ***\n  name: c\r\nresources:\r\n- d\r\n"},
		{
			"- target: {kind: Secret}\n  patch: |\n    - op: add\n      value: b\n      path: /stringData/a\n",
			"- target: {kind: Secret}\n  patch: |\n    - op: add\n      value: ***\n      path: /stringData/a\n",
		},
		{"patches:\n- patch: |\n    kind: Secret\n    metadata: {}\n    stringData:\n      a: b\n- path: c\n", "patches:\n- patch: |\n    kind: Secret\n    metadata: {}\n    stringData: ***\n- path: c\n"},
	} {
		if got := RedactManifests(tt[0]); got != tt[1] {
			t.Errorf("got %q, want %q", got, tt[1])
		}
	}
}
