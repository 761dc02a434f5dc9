package scan

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/base/sops"
)

// kustomize-controller 1.9 decrypts at two stages: some files before the build, and the objects after it.
// Substitution comes after both.

// ErrNoDecryption says that an encrypted Secret belongs to a Kustomization that does not decrypt.
var ErrNoDecryption = errors.New("its Kustomization has no spec.decryption")

// A decryption says what one Kustomization does with SOPS. The zero value is for a scan that decrypts nothing.
type decryption struct {
	// wanted is Options.Decrypt, and enabled says that the Kustomization has spec.decryption too.
	wanted, enabled bool
	keys            []sops.Key
}

func (s *scanner) decryptionOf(ctx context.Context, ks *kustomizev1.Kustomization) decryption {
	spec := ks.Spec.Decryption
	if !s.opts.Decrypt || spec == nil || spec.Provider != "sops" {
		return decryption{wanted: s.opts.Decrypt}
	}
	stored := map[string]string{}
	if spec.SecretRef != nil {
		for name, entry := range s.holding(ctx, RefTo(kindSecret, ks.Namespace, spec.SecretRef.Name)).data {
			stored[name] = entry.value
		}
	}
	return decryption{wanted: true, enabled: true, keys: slices.Concat(s.opts.Keys, sops.Stored(stored))}
}

// id is the same for two decryptions of one scan that have the same result.
func (d decryption) id() string {
	var ids []string
	for _, key := range d.keys {
		ids = append(ids, key.ID)
	}
	slices.Sort(ids)
	return fmt.Sprint(d.enabled, ids)
}

// finish decrypts an object of a build, and works out whether its real content is known.
// What the controller leaves encrypted is known, because the controller applies it as it is.
func (d decryption) finish(obj *Object, sources *decryptedSources) {
	if !d.wanted {
		return
	}
	var values []secret.Value
	switch {
	case sources.err != nil && (obj.Encrypted || sources.needed):
		obj.DecryptErr = sources.err
	case DecryptionDisabled(obj.Unstructured):
	case !d.enabled:
		if obj.GetKind() == kindSecret && hasSOPSMetadata(obj.Unstructured) {
			obj.DecryptErr = ErrNoDecryption
		}
	case hasSOPSMetadata(obj.Unstructured):
		values, obj.DecryptErr = decryptObject(obj.Unstructured, d.keys)
	case obj.GetKind() == kindSecret:
		values, obj.DecryptErr = decryptData(obj.Unstructured, d.keys)
	}
	obj.Encrypted = obj.DecryptErr != nil
	// A file that is encrypted as a whole includes these, and messages need them to name the object.
	identity := []string{obj.GetAPIVersion(), obj.GetKind(), obj.GetNamespace(), obj.GetName()}
	obj.decrypted = slices.DeleteFunc(append(values, sources.valuesIn(obj.Unstructured)...), func(v secret.Value) bool {
		return slices.Contains(identity, v.Reveal())
	})
}

// decryptObject decrypts an object in place, and returns the values that were encrypted.
func decryptObject(obj *unstructured.Unstructured, keys []sops.Key) ([]secret.Value, error) {
	content, err := json.Marshal(obj.Object)
	if err != nil {
		return nil, err
	}
	plain, err := sops.Decrypt(content, sops.JSON, sops.JSON, keys)
	if err != nil {
		return nil, err
	}
	var fields map[string]any
	if err := utiljson.Unmarshal(plain.Content, &fields); err != nil {
		return nil, errors.New("it is not an object after decryption")
	}
	obj.Object = fields
	if obj.GetKind() == kindSecret { // the values that were encrypted in its data are in base64
		for _, value := range Data(obj) {
			plain.Values = append(plain.Values, secret.Value(value))
		}
	}
	return plain.Values, nil
}

// decryptData decrypts the SOPS files in a Secret's data. Each gets the format that the name of its key suggests.
func decryptData(obj *unstructured.Unstructured, keys []sops.Key) (values []secret.Value, err error) {
	data, _ := obj.Object["data"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(data)) {
		encoded, _ := data[key].(string)
		content, err := base64.StdEncoding.DecodeString(encoded)
		format, encrypted := sops.Detect(content)
		if err != nil || !encrypted {
			continue
		}
		plain, err := sops.Decrypt(content, format, sops.FormatOf(key), keys)
		if err != nil {
			return nil, fmt.Errorf("its entry %s: %w", key, err)
		}
		data[key] = base64.StdEncoding.EncodeToString(plain.Content)
		values = append(values, plain.Values...)
	}
	return values, nil
}

// noteDecryption completes the objects of a build after substitution: it records the decrypted values as secret, and
// tells an object that lacks a variable why the Secret or ConfigMap with the variables could not be decrypted.
func (s *scanner) noteDecryption(b *Build) {
	var cause error
	for _, from := range cmp.Or(b.Kustomization.Spec.PostBuild, &kustomizev1.PostBuild{}).SubstituteFrom {
		ref := RefTo(from.Kind, b.Kustomization.Namespace, from.Name)
		if holder := s.catalog.objects[ref]; holder.DecryptErr != nil {
			cause = fmt.Errorf("it uses variables from %s in %s: %w", ref, holder.File, holder.DecryptErr)
		}
	}
	for i := range b.Objects {
		obj := &b.Objects[i]
		obj.Secrets, b.Secrets = slices.Concat(obj.Secrets, obj.decrypted), append(b.Secrets, obj.decrypted...)
		if obj.Encrypted && obj.DecryptErr == nil {
			obj.DecryptErr = cause
		}
	}
}

// valuesIn returns the decrypted values that have reached an object.
func (d *decryptedSources) valuesIn(obj *unstructured.Unstructured) []secret.Value {
	if len(d.values) == 0 {
		return nil
	}
	texts := appendScalars(nil, obj.Object)
	text := strings.Join(slices.AppendSeq(texts, maps.Values(Data(obj))), "\n")
	return slices.DeleteFunc(slices.Clone(d.values), func(v secret.Value) bool {
		return !strings.Contains(text, v.Reveal())
	})
}

func appendScalars(texts []string, value any) []string {
	switch value := value.(type) {
	case map[string]any:
		return appendScalars(texts, slices.Collect(maps.Values(value)))
	case []any:
		for _, item := range value {
			texts = appendScalars(texts, item)
		}
		return texts
	}
	return append(texts, fmt.Sprint(value))
}
