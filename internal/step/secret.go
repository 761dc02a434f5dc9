package step

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/creds"
)

// The steps that change a Secret with a Git credential.

func secretName(s *corev1.Secret) string { return "Secret/" + s.Namespace + "/" + s.Name }

// CheckSecret makes the run plan again if another run has written the Git Secret since it was read.
func CheckSecret(c creds.Plan) Step {
	if c.During == nil {
		return Step{}
	}
	return Step{Do: func(ctx context.Context, r *Run) error {
		now, err := cluster.Get[corev1.Secret](ctx, r.Kube, c.During.Namespace, c.During.Name)
		if now != nil && (c.Before == nil || now.ResourceVersion != c.Before.ResourceVersion) {
			return ErrPlanAgain
		}
		return wrap(err, "reading %s", secretName(c.During))
	}}
}

// WriteSecret changes a Secret from one content to the next, or creates it if from is nil.
// The note completes its line in the plan.
func WriteSecret(from, to *corev1.Secret, note string) Step {
	if to == nil {
		return Step{}
	}
	name, action := secretName(to), "update"
	if from == nil {
		action = "create"
	}
	written := to.DeepCopy()
	return Step{
		Changes:     []Change{{Action: action, Subject: name + note}},
		Permissions: kube.Permissions("", "secrets", to.Namespace, "create", "patch"),
		Done:        "wrote " + name,
		Do:          func(ctx context.Context, r *Run) error { return r.writeSecret(ctx, from, written) },
		Undo: &Step{
			Done: "put " + name + " back to its previous state",
			Do: func(ctx context.Context, r *Run) error {
				if from == nil && written.UID == "" { // if there is one, it is not ours
					return errUnchanged
				}
				return r.writeSecret(ctx, to, from.DeepCopy())
			},
		},
	}
}

// DeleteSecret deletes a Secret.
func DeleteSecret(s *corev1.Secret) Step {
	return Step{
		Changes:     []Change{{Action: "delete", Subject: secretName(s)}},
		Permissions: kube.Permissions("", "secrets", s.Namespace, "delete"),
		Done:        "deleted " + secretName(s),
		Do:          func(ctx context.Context, r *Run) error { return r.writeSecret(ctx, s, nil) },
	}
}

// SaveKey stores a new key until a person has registered it, so that the next run shows the same key.
func SaveKey(pending *corev1.Secret, namespaceExists bool) Step {
	owner := client.FieldOwner(kube.Manager)
	return Step{
		Changes:     []Change{{Action: "create", Subject: secretName(pending) + ", until the key is registered"}},
		Permissions: kube.Permissions("", "secrets", pending.Namespace, "create"),
		Done:        "created a key, and stored it in " + secretName(pending),
		Do: func(ctx context.Context, r *Run) error {
			if pending.ResourceVersion != "" {
				return wrap(r.Kube.Update(ctx, pending, owner), "writing %s", secretName(pending))
			}
			if !namespaceExists {
				namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pending.Namespace}}
				if err := r.Kube.Create(ctx, namespace, owner); client.IgnoreAlreadyExists(err) != nil {
					return wrap(err, "creating namespace %s", namespace.Name)
				}
			}
			return r.writeSecret(ctx, nil, pending)
		},
	}
}

// writeSecret takes nil for no Secret. It overwrites to with the server's answer.
func (r *Run) writeSecret(ctx context.Context, from, to *corev1.Secret) error {
	var err error
	switch {
	case from == nil:
		err = r.createSecret(ctx, to)
	case to == nil:
		err = client.IgnoreNotFound(r.Kube.Delete(ctx, from))
	default:
		err = r.Kube.Patch(ctx, to, client.MergeFrom(from), client.FieldOwner(kube.Manager))
	}
	return wrap(err, "writing %s", secretName(cmp.Or(to, from)))
}

// createSecret accepts a Secret with the same data, which is ours if the answer to a first request was lost.
func (r *Run) createSecret(ctx context.Context, secret *corev1.Secret) error {
	err := r.Kube.Create(ctx, secret, client.FieldOwner(kube.Manager))
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	live, _ := cluster.Get[corev1.Secret](ctx, r.Kube, secret.Namespace, secret.Name) // without it, err stands
	if live == nil || !equality.Semantic.DeepEqual(live.Data, secret.Data) {
		return err
	}
	*secret = *live
	return nil
}
