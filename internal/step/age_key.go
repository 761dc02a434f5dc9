package step

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/sops"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/step/diagnose"
)

// The steps that replace an age key.

// SaveAgeKey writes a key to a file that only the user can read. It never overwrites one.
func SaveAgeKey(file, what string, key sops.Key) Step {
	return Step{
		Changes: []Change{{Action: "save", Subject: what + " to " + file + " on this machine"}},
		Do: func(_ context.Context, r *Run) error {
			if present, err := os.ReadFile(file); err == nil && sops.Has(sops.AgeKeys(present), key.ID) {
				return nil
			}
			f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			if err != nil {
				return fmt.Errorf("saving %s: %w", what, err)
			}
			_, err = fmt.Fprintf(f, "# public key: %s\n%s", key.ID, key.Text.Reveal())
			if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
				return errors.Join(fmt.Errorf("saving %s: %w", what, err), os.Remove(file))
			}
			r.Progress.Notef("saved %s to %s", what, file)
			return nil
		},
	}
}

// AddAgeKey adds a key to a Secret, and marks the key that it replaces.
func AddAgeKey(secret scan.Ref, key, replaced sops.Key) Step {
	return editKeys(secret, "add the new key to", "added the new key to", func(s *corev1.Secret) {
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, kube.ReplacedKeyAnnotation, replaced.ID)
		if !sops.Has(sops.Stored(textOf(s.Data)), key.ID) {
			s.Data[key.Entry] = []byte(key.Text.Reveal())
		}
	})
}

// RemoveAgeKey removes a key from a Secret. Other keys in the same entry stay.
func RemoveAgeKey(secret scan.Ref, key sops.Key) Step {
	return editKeys(secret, "remove the old key from", "removed the old key from", func(s *corev1.Secret) {
		delete(s.Annotations, kube.ReplacedKeyAnnotation)
		delete(s.Annotations, corev1.LastAppliedConfigAnnotation) // kubectl keeps a copy of the data there
		for name, text := range s.Data {
			if keys := sops.AgeKeys(text); !sops.Has(keys, key.ID) {
				continue
			}
			s.Data[name] = bytes.ReplaceAll(text, []byte(strings.TrimSpace(key.Text.Reveal())), nil)
			if sops.AgeKeys(s.Data[name]) == nil {
				delete(s.Data, name)
			}
		}
	})
}

func textOf(data map[string][]byte) map[string]string {
	text := map[string]string{}
	for name, value := range data {
		text[name] = string(value)
	}
	return text
}

func editKeys(secret scan.Ref, action, done string, edit func(*corev1.Secret)) Step {
	name := "Secret/" + secret.Namespace + "/" + secret.Name
	return Step{
		Changes:     []Change{{Action: "update", Subject: name, Details: []string{action + " it"}}},
		Permissions: kube.Permissions("", "secrets", secret.Namespace, "get", "update"),
		Done:        done + " " + name,
		Do: func(ctx context.Context, r *Run) error {
			return retry.RetryOnConflict(retry.DefaultRetry, func() error {
				var s corev1.Secret
				if err := r.Kube.Get(ctx, types.NamespacedName{Namespace: secret.Namespace, Name: secret.Name}, &s); err != nil {
					return err
				}
				before := s.DeepCopy()
				if edit(&s); equality.Semantic.DeepEqual(before, &s) {
					return errUnchanged
				}
				return r.Kube.Update(ctx, &s)
			})
		},
	}
}

// AwaitDecrypted waits until each Kustomization has built the commit or a later one. It follows AwaitApply.
// The old key opens none of the commit's files, so a build proves that Flux has the new one.
func AwaitDecrypted(root *kustomizev1.Kustomization, decrypters []*kustomizev1.Kustomization) Step {
	return Step{
		Starting: "waiting for kustomize-controller to decrypt with the new key",
		Do: func(ctx context.Context, r *Run) error {
			for _, k := range decrypters {
				if sync := diagnose.SyncOf(k); sync.Source != diagnose.SyncOf(root).Source {
					_, _ = r.Kube.Reconcile(ctx, sync.SourceKind, sync.Source) // only to spare the interval
				}
			}
			selection := cluster.Selection{Resource: cluster.FluxResource(kustomizev1.KustomizationKind)}
			mirror := diagnose.Mirror[kustomizev1.Kustomization](ctx, r.watcher, selection)
			commits := map[string]bool{commitIn(r.revision): true}
			check := func(state diagnose.State) diagnose.Status {
				commits[commitIn(diagnose.Revision(kube.Named(state.Sources, root.Spec.SourceRef.Name)))] = true
				live, err := mirror.Items()
				status := diagnose.Status{Done: err == nil}
				for _, k := range live {
					isOurs := slices.ContainsFunc(decrypters, func(d *kustomizev1.Kustomization) bool { return d.UID == k.UID })
					if isOurs && !hasBuilt(k, commits) {
						status.Done, status.Seen = false, fmt.Sprintf("the old key stays, because Kustomization %s/%s says: %s",
							k.Namespace, k.Name, diagnose.Ready(k.Status.Conditions).Message)
					}
				}
				return status
			}
			return r.watcher.Wait(ctx, diagnose.Hop{Name: "decrypt with the new key", Actor: flux.Kustomize, Check: check})
		},
	}
}

// hasBuilt also counts a Kustomization whose objects are applied, and are not healthy.
func hasBuilt(k *kustomizev1.Kustomization, commits map[string]bool) bool {
	isUnhealthy := diagnose.Ready(k.Status.Conditions).Reason == fluxmeta.HealthCheckFailedReason
	return k.Status.LastAppliedRevision != "" && commits[commitIn(k.Status.LastAppliedRevision)] ||
		isUnhealthy && commits[commitIn(k.Status.LastAttemptedRevision)]
}

// commitIn leaves out the name of the ref, which two sources of one branch may spell differently.
func commitIn(revision string) string { return revision[strings.LastIndex(revision, "@")+1:] }
