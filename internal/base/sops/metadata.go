package sops

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Metadata is the part of a document's "sops" entry that says who can decrypt it.
type Metadata struct {
	Age    []sealedKey `json:"age"`
	PGP    []sealedKey `json:"pgp"`
	Groups []Metadata  `json:"key_groups"`
	// Threshold is the number of groups that must each give their share of the data key.
	Threshold int `json:"shamir_threshold"`
}

type sealedKey struct {
	Enc string `json:"enc"`
}

// sealedKeyField matches the name of a field that has the data key for an age or OpenPGP key, and captures its group.
var sealedKeyField = regexp.MustCompile(`^(?:key_groups__list_(\d+)__map_)?(?:age|pgp)__list_\d+__map_enc$`)

// flatFields are the fields of the metadata, under the names that they have in the flat formats, dotenv and INI.
type flatFields map[string]string

func (values flatFields) metadata() (m Metadata) {
	groups := map[string][]sealedKey{}
	for name, value := range values {
		if match := sealedKeyField.FindStringSubmatch(name); match != nil {
			groups[match[1]] = append(groups[match[1]], sealedKey{strings.ReplaceAll(value, `\n`, "\n")})
		}
	}
	for _, keys := range groups {
		m.Groups = append(m.Groups, Metadata{Age: keys}) // each kind of key recognises its own entries
	}
	m.Threshold, _ = strconv.Atoi(values["shamir_threshold"]) // a file with one group needs none
	return m
}

func (values flatFields) add(name string, n node) {
	if n.kind == scalar && n.value != nil {
		values[name] = asText(n.value)
	}
	for i, entry := range n.entries() {
		if n.kind == list {
			values.add(name+"__list_"+strconv.Itoa(i), entry)
		} else {
			values.add(name+"__map_"+entry.key, entry)
		}
	}
}

// Opens reports whether the keys decrypt the document.
func (m Metadata) Opens(keys []Key) bool { return m.dataKey(keys) != nil }

// dataKey returns the key with which the values are encrypted, or nil.
func (m Metadata) dataKey(keys []Key) []byte {
	var shares [][]byte
	for _, group := range append([]Metadata{m}, m.Groups...) {
		switch opened := group.open(keys); len(opened) {
		case dataKeySize:
			return opened
		case shareSize:
			shares = append(shares, opened)
		}
	}
	if len(shares) < max(2, m.Threshold) {
		return nil
	}
	return combine(shares)
}

// open returns what was encrypted for the keys of one group: the data key, or a share of it.
func (m Metadata) open(keys []Key) []byte {
	for _, sealed := range slices.Concat(m.Age, m.PGP) {
		for _, key := range keys {
			if opened := key.open(sealed.Enc); opened != nil {
				return opened
			}
		}
	}
	return nil
}

// A rule says which values of a file are encrypted.
type rule struct {
	pattern *regexp.Regexp
	// byComment matches the comments before a value, and not its keys.
	byComment bool
	// selects is true if the values that match are encrypted, and false if all the others are.
	selects bool
}

// rule reads the one field, such as encrypted_regex or unencrypted_suffix, that a file has for its rule.
func (values flatFields) rule() (rule, error) {
	for _, kind := range []string{"regex", "comment_regex", "suffix"} {
		selecting := values["encrypted_"+kind]
		text := cmp.Or(selecting, values["unencrypted_"+kind])
		if text == "" {
			continue
		}
		if kind == "suffix" {
			text = regexp.QuoteMeta(text) + "$"
		}
		pattern, err := regexp.Compile(text)
		if err != nil {
			return rule{}, errors.New("its SOPS metadata has a regular expression that is not valid")
		}
		return rule{pattern: pattern, byComment: kind == "comment_regex", selects: selecting != ""}, nil
	}
	return rule{pattern: regexp.MustCompile("_unencrypted$")}, nil
}

func (r rule) encrypts(at place) bool {
	texts := at.keys
	if r.byComment {
		texts = at.comments
	}
	return slices.ContainsFunc(texts, r.pattern.MatchString) == r.selects
}
