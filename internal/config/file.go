package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxFileSize = 1 << 20

// readFile sets the options that a file's mapping holds, and returns all that is wrong with it.
func (c *Config) readFile(root *yaml.Node) (problems []error) {
	c.HasFeatures = len(root.Content) > 0
	features := keysOf(reflect.TypeFor[Features]())
	for key, value := range pairs(root) {
		if i := slices.Index(names(features), key.Value); i >= 0 {
			problems = append(problems, c.readFeature(features[i], key, value)...)
		} else if err := c.readKey(key, value); err != nil {
			problems = append(problems, fmt.Errorf("%s:%d: %w", c.File, key.Line, err))
		}
	}
	c.CAFile, c.Manifests = c.Resolve(c.CAFile), c.Resolve(c.Manifests)
	return problems
}

// Resolve makes a path in the config file mean the same wherever the command runs.
func (c *Config) Resolve(path string) string {
	if path == "" || filepath.IsAbs(path) || strings.Contains(path, "://") {
		return path
	}
	return filepath.Join(filepath.Dir(c.File), path)
}

// parse returns the one mapping that a file holds; an empty file gives an empty one.
func parse(file string) (*yaml.Node, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s: a config file may be at most 1 MiB", file)
	}

	root := &yaml.Node{}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		pasted := findOddSpace(file, &doc)
		switch {
		case errors.Is(err, io.EOF):
			return root, checkAliases(file, root)
		case err != nil:
			return nil, explainSyntax(file, data, err)
		case pasted != nil:
			return nil, pasted
		case doc.Content[0].Tag == "!!null":
		case root.Kind != 0:
			return nil, fmt.Errorf("%s:%d: a second YAML document starts here; a config file can have only one", file, doc.Line)
		case doc.Content[0].Kind != yaml.MappingNode:
			return nil, fmt.Errorf("%s:%d: expected keys and values, such as `repo: owner/name`", file, doc.Content[0].Line)
		default:
			root = doc.Content[0]
		}
	}
}

// checkAliases expands the document once, which is where the YAML library refuses an alias bomb.
func checkAliases(file string, root *yaml.Node) error {
	var expanded any
	var perKey *yaml.TypeError // readKey reports these, with their key
	if err := root.Decode(&expanded); err != nil && !errors.As(err, &perKey) {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

func (c *Config) readKey(key, value *yaml.Node) error {
	options := Options()
	i := slices.IndexFunc(options, func(o Option) bool { return o.Key != "" && o.Key == key.Value })
	if i < 0 {
		return unknownKey(key.Value, options)
	}
	o := options[i]
	if first, ok := c.origins[o.Flag]; ok {
		return fmt.Errorf("%s is set twice (first at %s)", o.Key, strings.TrimSuffix(first.place, ": "+o.Key))
	}
	if o.Type.Kind() == reflect.Slice {
		value = asList(value)
	}
	decoded := reflect.New(o.Type)
	if err := value.Decode(decoded.Interface()); err != nil {
		return fmt.Errorf("%s: expected %s", o.Key, describe(o.Type))
	}
	o.field(c).Set(decoded.Elem())
	c.origins[o.Flag] = origin{fromFile, fmt.Sprintf("%s:%d: %s", c.File, key.Line, o.Key)}
	return nil
}

// asList reads `a` and `a, b` where a list goes, as the flag and the variable do.
func asList(value *yaml.Node) *yaml.Node {
	var text *string
	if value.Decode(&text) != nil || text == nil {
		return value
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for item := range strings.SplitSeq(*text, ",") {
		list.Content = append(list.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: item})
	}
	return list
}

func unknownKey(key string, options []Option) error {
	switch key {
	case "<<":
		return errors.New("a merge with << is not supported; write the keys out")
	case "name", "wave":
		return fmt.Errorf("%s belongs in an entry of %s", key, clustersKey)
	case clustersKey:
		return errors.New("an entry of clusters cannot have a clusters key of its own")
	}
	for _, o := range options {
		switch {
		case o.Key != "", fold(key) != fold(o.Flag):
		case o.Flag == "owner", o.Flag == "repository":
			return fmt.Errorf("unknown key %q; write `repo: owner/name`", key)
		case o.Flag == "token-auth":
			return fmt.Errorf("unknown key %q; write `auth: token`", key)
		default:
			return fmt.Errorf("%s cannot be set in a file; use --%s or the environment variable %s", key, o.Flag, o.Variable())
		}
	}
	if slices.Contains([]string{"token", "githubtoken", "ghtoken"}, fold(key)) {
		return errors.New("a token must not be in a config file; set GITHUB_TOKEN, or your provider's variable")
	}
	known := append(names(keysOf(reflect.TypeFor[Config]())), clustersKey, "name", "wave")
	return fmt.Errorf("unknown key %q%s", key, DidYouMean(key, known))
}
