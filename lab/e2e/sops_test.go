package e2e

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"
)

// encrypted returns a Secret whose one value is encrypted as sops does it, for the real kustomize-controller to open.
func (w *world) encrypted(r ref, value string, recipient *age.X25519Recipient) string {
	w.Helper()
	dataKey := make([]byte, 32)
	must(rand.Read(dataKey))(w)
	seal := func(text, place string) string {
		iv := make([]byte, 32)
		must(rand.Read(iv))(w)
		gcm := must(cipher.NewGCMWithNonceSize(must(aes.NewCipher(dataKey))(w), len(iv)))(w)
		sealed, b64 := gcm.Seal(nil, iv, []byte(text), []byte(place)), base64.StdEncoding.EncodeToString
		return fmt.Sprintf("ENC[AES256_GCM,data:%s,iv:%s,tag:%s,type:str]", b64(sealed[:len(text)]), b64(iv), b64(sealed[len(text):]))
	}

	var wrapped strings.Builder
	armoured := armor.NewWriter(&wrapped)
	encrypting := must(age.Encrypt(armoured, recipient))(w)
	must(encrypting.Write(dataKey))(w)
	w.check(encrypting.Close())
	w.check(armoured.Close())

	const modified = "2026-01-01T00:00:00Z"
	return manifest(r, fmt.Sprintf("stringData: {value: %q}\nsops: {version: 3.9.0, lastmodified: %q, mac: %q, encrypted_regex: '^stringData$', age: [{recipient: %s, enc: %q}]}",
		seal(value, "stringData:value:"), modified, seal(fmt.Sprintf("%X", sha512.Sum512([]byte(value))), modified), recipient, wrapped.String()))
}

// secretValue returns one entry of a Secret, in clear.
func (w *world) secretValue(r ref, key string) string {
	w.Helper()
	return string(must(base64.StdEncoding.DecodeString(w.field(r, "data."+key)))(w))
}
