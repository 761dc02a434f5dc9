package model

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/sops"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Undecryptable is an encrypted object that its Kustomization cannot decrypt.
type Undecryptable struct {
	scan.Object
	InRoot bool
	// Recipients are the keys that would decrypt it.
	Recipients []string
}

// Undecryptable reports only what is certain: files for age and OpenPGP keys alone, under a Secret that can be read.
// The Tree may be nil.
func (t *Tree) Undecryptable(ctx context.Context) (objects []Undecryptable) {
	if t == nil || t.inputs.Live == nil {
		return nil
	}
	for i, b := range t.Builds() {
		decryption := b.Kustomization.Spec.Decryption
		if decryption == nil || decryption.SecretRef == nil {
			continue
		}
		ref := scan.RefTo("Secret", b.Kustomization.Namespace, decryption.SecretRef.Name)
		data, known, _ := t.inputs.Lookup(ctx, ref) // the build reports a Secret that cannot be read
		present := sops.Stored(data)
		for _, o := range b.Objects {
			metadata, encrypted, _ := unstructured.NestedMap(o.Object, "sops")
			if !encrypted || !known || scan.DecryptionDisabled(o.Unstructured) {
				continue
			}
			if wanted := missingRecipients(metadata, present); wanted != nil {
				objects = append(objects, Undecryptable{o, i == 0, wanted})
			}
		}
	}
	return objects
}

// missingRecipients lists the keys that would decrypt a file, if it is certain that none of the present ones does.
// With no OpenPGP key in the Secret, kustomize-controller may have a key ring of its own.
func missingRecipients(metadata map[string]any, present []sops.Key) (all []string) {
	var sealed sops.Metadata
	if runtime.DefaultUnstructuredConverter.FromUnstructured(metadata, &sealed) != nil {
		return nil
	}
	for method, value := range metadata {
		entries, _ := value.([]any)
		for _, entry := range entries {
			fields, _ := entry.(map[string]any)
			recipient, _ := fields["recipient"].(string)
			fingerprint, _ := fields["fp"].(string)
			switch plainAge := strings.HasPrefix(recipient, "age1") && !strings.HasPrefix(recipient, "age1pq1"); {
			case method == "age" && plainAge && !sops.Has(present, recipient):
				all = append(all, recipient)
			case method == "pgp" && slices.ContainsFunc(present, sops.Key.IsPGP) && !sealed.Opens(present):
				all = append(all, fingerprint)
			default:
				return nil
			}
		}
	}
	slices.Sort(all)
	return all
}

// KeySecrets lists the Secrets in the root Kustomization's namespace with which Flux decrypts. The Tree may be nil.
func (t *Tree) KeySecrets() (names []string) {
	if t == nil {
		return nil
	}
	for _, b := range t.Builds() {
		d := b.Kustomization.Spec.Decryption
		inNamespace := b.Kustomization.Namespace == t.Root.Kustomization.Namespace
		if d != nil && d.SecretRef != nil && inNamespace && !slices.Contains(names, d.SecretRef.Name) {
			names = append(names, d.SecretRef.Name)
		}
	}
	if global := t.Flux.Arguments(flux.Kustomize)["--sops-age-secret"]; len(validation.IsDNS1123Subdomain(global)) == 0 {
		names = append(names, global)
	}
	return names
}
