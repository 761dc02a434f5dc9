package sops

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// Marker starts every value that SOPS has encrypted, in any file format.
	Marker        = "ENC[AES256_GCM,"
	dataKeySize   = 32
	byteOrderMark = "\ufeff"
)

// ErrNoKey says that a file was encrypted for none of the keys.
var ErrNoKey = errors.New("none of the keys decrypts it")

// Metadata is the part of a document's "sops" entry that says who can decrypt it.
type Metadata struct {
	Age    []sealedKey `yaml:"age" json:"age"`
	PGP    []sealedKey `yaml:"pgp" json:"pgp"`
	Groups []Metadata  `yaml:"key_groups" json:"key_groups"`
}

type sealedKey struct {
	Enc string `yaml:"enc" json:"enc"`
}

// Opens reports whether one of the keys decrypts the document.
func (m Metadata) Opens(keys []Key) bool { return m.dataKey(keys) != nil }

// dataKey returns nil also for a file with several key groups, whose data key is split among them.
func (m Metadata) dataKey(keys []Key) []byte {
	if len(m.Groups) == 1 {
		m = m.Groups[0]
	}
	for _, sealed := range slices.Concat(m.Age, m.PGP) {
		for _, key := range keys {
			if dataKey := key.open(sealed.Enc); dataKey != nil {
				return dataKey
			}
		}
	}
	return nil
}

// Decrypt decrypts a file in SOPS's YAML, JSON, dotenv or binary format. A file that is not encrypted stays as it is.
//
// Each value is authenticated together with its place in the file. The MAC over the whole file is not checked,
// as kustomize-controller does not check it either.
func Decrypt(content []byte, keys []Key) ([]byte, error) {
	if !bytes.Contains(content, []byte(Marker)) {
		return content, nil
	}
	content = bytes.ReplaceAll(bytes.TrimPrefix(content, []byte(byteOrderMark)), []byte("\r\n"), []byte("\n"))
	if bytes.Contains(content, []byte("\nsops_mac="+Marker)) {
		return decryptDotenv(string(content), keys)
	}
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return encode(documents, json.Valid(content))
		} else if err != nil {
			return nil, errors.New("it is not in a format of SOPS that fluxstrap reads")
		}
		if err := decryptDocument(document.Content[0], keys); err != nil {
			return nil, err
		}
		documents = append(documents, document.Content[0])
	}
}

func encode(documents []*yaml.Node, wasJSON bool) (out []byte, err error) {
	if top := documents[0].Content; wasJSON && len(top) == 2 && top[0].Value == "data" && top[1].Kind == yaml.ScalarNode {
		return []byte(top[1].Value), nil // the binary format
	}
	if wasJSON {
		var value any
		if err := documents[0].Decode(&value); err != nil {
			return nil, errors.New("the decrypted file is not valid JSON")
		}
		return json.Marshal(value)
	}
	for i, document := range documents {
		text, err := yaml.Marshal(document)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, "---\n"...)
		}
		out = append(out, text...)
	}
	return out, nil
}

func decryptDocument(root *yaml.Node, keys []Key) error {
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		var metadata Metadata
		if root.Content[i].Value != "sops" || root.Content[i+1].Decode(&metadata) != nil {
			continue
		}
		dataKey := metadata.dataKey(keys)
		if dataKey == nil {
			return ErrNoKey
		}
		root.Content = slices.Delete(root.Content, i, i+2)
		return decryptNode(root, "", dataKey)
	}
	return nil
}

// decryptNode decrypts in place. The path has each key above the node, followed by a colon.
func decryptNode(node *yaml.Node, path string, dataKey []byte) error {
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	if node.Kind == yaml.ScalarNode && strings.HasPrefix(node.Value, Marker) {
		plain, kind, err := decryptValue(node.Value, path, dataKey)
		node.SetString(plain)
		if kind == "int" || kind == "float" || kind == "bool" {
			*node = yaml.Node{Kind: yaml.ScalarNode, Value: strings.ToLower(plain)}
		} else if !strings.Contains(plain, "\n") {
			node.Style = yaml.DoubleQuotedStyle // a YAML 1.1 parser would read a plain "on" as true
		}
		return err
	}
	if node.Kind == yaml.SequenceNode { // SOPS stores a comment in a list as an item
		node.Content = slices.DeleteFunc(node.Content, func(item *yaml.Node) bool {
			return strings.HasPrefix(item.Value, Marker) && strings.HasSuffix(item.Value, ",type:comment]")
		})
	}
	for i, child := range node.Content {
		below := path
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			below += node.Content[i-1].Value + ":"
		}
		if err := decryptNode(child, below, dataKey); err != nil {
			return err
		}
	}
	return nil
}

var sealedKeyLine = regexp.MustCompile(`(?m)^sops_(?:key_groups__list_0__map_)?(?:age|pgp)__list_\d+__map_enc=(.*)$`)

func decryptDotenv(text string, keys []Key) (out []byte, err error) {
	var metadata Metadata
	for _, match := range sealedKeyLine.FindAllStringSubmatch(text, -1) {
		metadata.Age = append(metadata.Age, sealedKey{strings.ReplaceAll(match[1], `\n`, "\n")})
	}
	dataKey := metadata.dataKey(keys)
	if dataKey == nil {
		return nil, ErrNoKey
	}
	for line := range strings.Lines(text) {
		name, value, assigns := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		if !assigns || strings.HasPrefix(name, "sops_") || strings.HasPrefix(name, "#") {
			continue
		}
		if strings.HasPrefix(value, Marker) {
			value, _, err = decryptValue(value, name+":", dataKey)
			if err != nil {
				return nil, err
			}
		}
		out = fmt.Appendf(out, "%s=%s\n", name, strings.ReplaceAll(value, "\n", `\n`))
	}
	return out, nil
}

var encryptedValue = regexp.MustCompile(`^ENC\[AES256_GCM,data:(.*),iv:(.+),tag:(.+),type:(\w+)\]$`)

func decryptValue(value, path string, dataKey []byte) (plain, kind string, err error) {
	damaged := fmt.Errorf("the value at %s was changed or moved after it was encrypted", strings.TrimSuffix(path, ":"))
	match := encryptedValue.FindStringSubmatch(value)
	if match == nil {
		return "", "", damaged
	}
	data, dataErr := base64.StdEncoding.DecodeString(match[1])
	nonce, nonceErr := base64.StdEncoding.DecodeString(match[2])
	tag, tagErr := base64.StdEncoding.DecodeString(match[3])
	block, keyErr := aes.NewCipher(dataKey)
	if errors.Join(dataErr, nonceErr, tagErr, keyErr) != nil {
		return "", "", damaged
	}
	gcm, err := cipher.NewGCMWithNonceSize(block, len(nonce))
	if err != nil {
		return "", "", damaged
	}
	opened, err := gcm.Open(nil, nonce, append(data, tag...), []byte(path))
	if err != nil {
		return "", "", damaged
	}
	return string(opened), match[4], nil
}
