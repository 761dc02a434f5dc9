package sops

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

const (
	// Marker starts every value that SOPS has encrypted, in any file format.
	Marker      = "ENC[AES256_GCM,"
	dataKeySize = 32
)

// ErrNoKey says that a file was encrypted for none of the keys.
var ErrNoKey = errors.New("none of the keys decrypts it")

// Plain is a decrypted file.
type Plain struct {
	Content []byte
	// Values are the strings and numbers in it that were encrypted.
	Values []secret.Value
}

// Decrypt reads an encrypted file in one format, and writes it in the same format or in another.
// Its errors quote no value.
//
// Each value is authenticated together with its place in the file. The MAC over the whole file is not checked,
// as kustomize-controller does not check it either.
func Decrypt(content []byte, from, to Format, keys []Key) (Plain, error) {
	documents, fields, err := from.read(content)
	if err != nil {
		return Plain{}, err
	}
	rule, err := fields.rule()
	if err != nil {
		return Plain{}, err
	}
	dataKey := fields.metadata().dataKey(keys)
	if dataKey == nil {
		return Plain{}, ErrNoKey
	}
	block, err := aes.NewCipher(dataKey)
	if err != nil {
		return Plain{}, err
	}
	d := decrypter{block: block, rule: rule}
	for i := range documents {
		if err := documents[i].walk(place{}, d.visit); err != nil {
			return Plain{}, err
		}
	}
	out, err := to.write(documents)
	if err != nil {
		return Plain{}, err
	}
	return Plain{Content: out, Values: d.values}, nil
}

// A decrypter replaces the encrypted values of one file.
type decrypter struct {
	block  cipher.Block
	rule   rule
	values []secret.Value
}

func (d *decrypter) visit(n *node, at place) error {
	if n.value == nil || n.value == "" || !d.rule.encrypts(at) { // SOPS leaves an empty value as it is
		return nil
	}
	text, kind := open(d.block, n.text(), at.binding())
	switch plain, err := parseValue(text, kind); {
	case err == nil:
		*n = plain.named(n.key)
	case n.kind == comment: // old versions of SOPS did not encrypt comments
	case !strings.HasPrefix(n.text(), Marker):
		return fmt.Errorf("the value at %s is not encrypted, though the SOPS metadata says that it is", at)
	default:
		return fmt.Errorf("the value at %s was changed, renamed or moved after it was encrypted", at)
	}
	if n.kind == scalar && kind != "bool" {
		d.values = append(d.values, secret.Value(text))
	}
	return nil
}

var encryptedValue = regexp.MustCompile(`^ENC\[AES256_GCM,data:(.+),iv:(.+),tag:(.+),type:(\w+)\]`)

// open returns the text and the type of a value. Both are empty unless it was encrypted, as it is, with this binding.
func open(block cipher.Block, value, binding string) (text, kind string) {
	match := encryptedValue.FindStringSubmatch(value)
	if match == nil {
		return "", ""
	}
	data, dataErr := base64.StdEncoding.DecodeString(match[1])
	nonce, nonceErr := base64.StdEncoding.DecodeString(match[2])
	tag, tagErr := base64.StdEncoding.DecodeString(match[3])
	gcm, gcmErr := cipher.NewGCMWithNonceSize(block, len(nonce))
	if errors.Join(dataErr, nonceErr, tagErr, gcmErr) != nil {
		return "", ""
	}
	opened, err := gcm.Open(nil, nonce, append(data, tag...), []byte(binding))
	if err != nil {
		return "", ""
	}
	return string(opened), match[4]
}

// parseValue gives a decrypted text the type that it had.
func parseValue(text, kind string) (n node, err error) {
	switch kind {
	case "str", "bytes":
		n.value = text
	case "comment": // in a list, an encrypted comment is stored as an item
		n = node{kind: comment, value: text}
	case "int":
		n.value, err = strconv.Atoi(text)
	case "float":
		n.value, err = strconv.ParseFloat(text, 64)
	case "bool":
		n.value, err = strconv.ParseBool(text)
	case "time":
		n.value, err = time.Parse(time.RFC3339, text)
	default:
		err = errors.ErrUnsupported
	}
	return n, err
}
