// Package secret is for values that must never be printed.
package secret

import "fmt"

// Mask stands in for a secret in any output.
const Mask = "***"

// Value is a token, password or private key. It prints and marshals as Mask;
// only Reveal gives the text.
type Value string

// Reveal returns the secret's text.
func (v Value) Reveal() string { return string(v) }

// Format masks the value under every fmt verb.
func (Value) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte(Mask)) }

// MarshalText masks the value in JSON and YAML.
func (Value) MarshalText() ([]byte, error) { return []byte(Mask), nil }
