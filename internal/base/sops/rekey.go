package sops

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"filippo.io/age"
	agearmor "filippo.io/age/armor"
)

var (
	ciphertext   = regexp.MustCompile(`ENC\[AES256_GCM,[^\]]*\]`)
	documentEnd  = regexp.MustCompile(`(?m)^---`)
	ageRecipient = regexp.MustCompile(`^age__list_\d+__map_recipient$`)
	publicKey    = regexp.MustCompile(`\bage1[0-9a-z]{58,}`)
	otherKey     = regexp.MustCompile(`^(\w+?)__list_\d+__map_`)
)

// NewAgeKey returns a new key of the same kind as another one.
func NewAgeKey(like Key) (Key, error) {
	var identity fmt.Stringer
	identity, err := age.GenerateX25519Identity()
	if _, isHybrid := like.age.(*age.HybridIdentity); isHybrid {
		identity, err = age.GenerateHybridIdentity()
	}
	if err != nil {
		return Key{}, err
	}
	return AgeKeys([]byte(identity.String()))[0], nil
}

// IsFor reports whether content is an encrypted file that has an age key among its recipients.
func IsFor(content []byte, key Key) bool {
	_, isEncrypted := Detect(content)
	return isEncrypted && bytes.Contains(content, []byte(key.ID))
}

// AgeRecipients returns the public age keys that an encrypted file names.
func AgeRecipients(content []byte) []string { return publicKey.FindAllString(string(content), -1) }

// Rekey encrypts a file with a new data key, and for another age key in place of the old one. Its other age
// recipients stay. Only the ciphertexts change, so the file keeps its layout, its rule and the value of its MAC.
func Rekey(content []byte, old, next Key) ([]byte, error) {
	format, _ := Detect(content)
	r := rekeyer{old: old, next: next, replacements: map[string]string{old.ID: next.ID}, dataKeys: map[string][]byte{}}
	before := format.encryptedParts(content)
	for _, part := range before {
		if err := r.add(format, part); err != nil {
			return nil, err
		}
	}
	var pairs []string
	for from, to := range r.replacements {
		pairs = append(pairs, from, to)
	}
	rekeyed := []byte(strings.NewReplacer(pairs...).Replace(string(content)))
	for _, value := range ciphertext.FindAll(content, -1) {
		if bytes.Contains(rekeyed, value) {
			return nil, errors.New("it has a value that the cluster's key does not decrypt")
		}
	}
	for i, part := range format.encryptedParts(rekeyed) {
		was, _ := Decrypt(before[i], format, format, []Key{old}) // a damaged file must only be no worse than it was
		now, err := Decrypt(part, format, format, []Key{next})
		_, withOld := Decrypt(part, format, format, []Key{old})
		if errors.Is(err, ErrNoKey) || !bytes.Equal(was.Content, now.Content) || !errors.Is(withOld, ErrNoKey) {
			return nil, errors.New("it is written in a form in which fluxstrap cannot replace the data key")
		}
	}
	return rekeyed, nil
}

// encryptedParts splits YAML into its documents, because they may have been encrypted one by one.
func (f Format) encryptedParts(content []byte) (parts [][]byte) {
	texts := []string{string(content)}
	if f == YAML {
		texts = documentEnd.Split(texts[0], -1)
	}
	for _, text := range texts {
		if f.IsEncrypted([]byte(text)) {
			parts = append(parts, []byte(text))
		}
	}
	return parts
}

// A rekeyer collects the texts to replace in one file.
type rekeyer struct {
	old, next    Key
	replacements map[string]string
	// dataKeys has the new data key for each old one.
	dataKeys map[string][]byte
}

func (r *rekeyer) add(format Format, content []byte) error {
	documents, fields, err := format.read(content)
	if err != nil {
		return err
	}
	for name := range fields {
		if match := otherKey.FindStringSubmatch(name); match != nil && match[1] != "age" {
			return fmt.Errorf("it also has %s in its metadata, and fluxstrap can encrypt only for age keys", match[1])
		}
	}
	oldKey := fields.metadata().dataKey([]Key{r.old})
	if oldKey == nil {
		return ErrNoKey
	}
	if r.dataKeys[string(oldKey)] == nil {
		r.dataKeys[string(oldKey)] = random()
	}
	newKey := r.dataKeys[string(oldKey)]
	from, _ := aes.NewCipher(oldKey) // both have the right size
	to, _ := aes.NewCipher(newKey)
	replace := func(value, place string) {
		if text, kind := open(from, value, place); kind != "" {
			r.replacements[ciphertext.FindString(value)] = seal(to, text, kind, place)
		}
	}
	replace(fields["mac"], fields["lastmodified"])
	for i := range documents {
		_ = documents[i].walk(place{}, func(n *node, at place) error { // it returns no error
			replace(n.text(), at.binding())
			return nil
		})
	}
	for name, recipient := range fields {
		if ageRecipient.MatchString(name) {
			sealed := fields[strings.TrimSuffix(name, "recipient")+"enc"]
			if err := r.reseal(sealed, strings.Replace(recipient, r.old.ID, r.next.ID, 1), newKey); err != nil {
				return err
			}
		}
	}
	return nil
}

// reseal replaces an armored data key line by line. For the same kind of key, the old and the new have the same size.
func (r *rekeyer) reseal(sealed, recipient string, dataKey []byte) error {
	recipients, err := age.ParseRecipients(strings.NewReader(recipient))
	if err != nil {
		return fmt.Errorf("fluxstrap cannot encrypt for its recipient %.30s", recipient)
	}
	var out strings.Builder
	armored := agearmor.NewWriter(&out)
	w, err := age.Encrypt(armored, recipients...)
	if err != nil {
		return err
	}
	_, err = w.Write(dataKey)
	if err := errors.Join(err, w.Close(), armored.Close()); err != nil {
		return err
	}
	before := strings.Split(strings.TrimSpace(strings.ReplaceAll(sealed, `\n`, "\n")), "\n")
	after := strings.Split(strings.TrimSpace(out.String()), "\n")
	if len(before) != len(after) {
		return fmt.Errorf("the new key is of another kind than %.30s", r.old.ID)
	}
	for i := range before {
		r.replacements[strings.TrimSpace(before[i])] = after[i]
	}
	return nil
}

func random() []byte {
	key := make([]byte, dataKeySize)
	_, _ = rand.Read(key) // it never fails
	return key
}

// seal is the reverse of open. SOPS uses a nonce as long as its key.
func seal(block cipher.Block, text, kind, binding string) string {
	nonce := random()
	gcm, _ := cipher.NewGCMWithNonceSize(block, len(nonce)) // it fails only for a length of zero
	sealed := gcm.Seal(nil, nonce, []byte(text), []byte(binding))
	data, tag := sealed[:len(text)], sealed[len(text):]
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("%sdata:%s,iv:%s,tag:%s,type:%s]", Marker, encode(data), encode(nonce), encode(tag), kind)
}
