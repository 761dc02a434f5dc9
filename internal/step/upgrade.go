package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/manifests/upgrade"
)

// The steps that move a cluster to a release with other APIs.

var notInFileName = regexp.MustCompile(`[^\w.-]+`)

// Backup saves objects to a new file that only the user can read: Helm values may contain passwords.
// With no folder given, the file goes to the user's cache.
func Backup(dir, clusterName string, objects []*unstructured.Unstructured) Step {
	if len(objects) == 0 {
		return Step{}
	}
	count := finding.Count(len(objects), "Flux object")
	return Step{
		Changes: []Change{{Action: "save", Subject: count + " to a file on this machine"}},
		Do: func(_ context.Context, r *Run) error {
			cache, _ := os.UserCacheDir() // a container may have no home folder
			dir := cmp.Or(dir, filepath.Join(cmp.Or(cache, os.TempDir()), "fluxstrap", "backups"))
			name := notInFileName.ReplaceAllString(clusterName, "-") + time.Now().UTC().Format("-20060102-150405")
			file, err := saveObjects(dir, name+"-*.yaml", objects)
			if err != nil {
				return fmt.Errorf("saving the Flux objects: %w; choose another folder with --backup-dir", err)
			}
			r.Progress.Notef("saved %s to %s", count, file)
			return nil
		},
	}
}

func saveObjects(dir, pattern string, objects []*unstructured.Unstructured) (string, error) {
	content, err := ssautils.ObjectsToYAML(objects)
	if err := errors.Join(err, os.MkdirAll(dir, 0o700)); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(dir, pattern)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(content)
	return file.Name(), errors.Join(err, file.Sync(), file.Close())
}

// Migration is a CRD whose stored objects must change before its next definition can replace it.
type Migration struct {
	Live, Next *apiextensionsv1.CustomResourceDefinition
	Objects    []*unstructured.Unstructured
}

// Migrate converts the objects of each CRD, and stores them at a version that its next definition has.
func Migrate(migrations []Migration) Step {
	if len(migrations) == 0 {
		return Step{}
	}
	const group, crds = apiextensionsv1.GroupName, "customresourcedefinitions"
	change := Change{Action: "migrate", Subject: "the stored objects of " + finding.Count(len(migrations), "CRD")}
	needed := []kube.Permission{{Verb: "patch", Group: group, Resource: crds, Subresource: "status"}}
	for _, m := range migrations {
		detail := m.Live.Name + ": " + finding.Count(len(m.Objects), "object")
		needed = append(needed, kube.Permissions(m.Live.Spec.Group, m.Live.Spec.Names.Plural, "", "list", "update")...)
		if from := upgrade.StorageVersion(m.Live); !kube.HasVersion(m.Next, from) {
			detail += ", from " + from + " to " + upgrade.StorageVersion(m.Next)
			needed = append(needed, kube.Permissions(group, crds, "", "patch")...)
		}
		change.Details = append(change.Details, detail)
	}
	return Step{
		Changes:     []Change{change},
		Permissions: needed,
		Starting:    "migrating " + change.Subject,
		Done:        "migrated " + change.Subject,
		Do: func(ctx context.Context, r *Run) error {
			for _, m := range migrations {
				if err := r.Kube.Migrate(ctx, m.Next, upgrade.ConvertFields); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// ScaleDown stops the controllers, and keeps their Deployments.
func ScaleDown(controllers []*appsv1.Deployment) Step {
	s := scale(controllers, "stop", "stopped", func(ctx context.Context, r *Run) error {
		ctx, cancel := context.WithTimeout(ctx, r.Timeout)
		defer cancel()
		r.stopped = true
		return r.Kube.ScaleDown(ctx, controllers)
	})
	s.Starting = "stopping Flux's controllers; the workloads keep running"
	return s
}

// ScaleUp undoes ScaleDown.
func ScaleUp(controllers []*appsv1.Deployment) Step {
	return scale(controllers, "start", "started", func(ctx context.Context, r *Run) error {
		err := r.Kube.ScaleUp(ctx, controllers)
		r.stopped = err != nil
		return err
	})
}

func scale(controllers []*appsv1.Deployment, action, done string, do func(context.Context, *Run) error) Step {
	if len(controllers) == 0 {
		return Step{}
	}
	var names []string
	for _, d := range controllers {
		names = append(names, d.Name)
	}
	namespace := controllers[0].Namespace
	return Step{
		Changes: []Change{{Action: action, Subject: strings.Join(names, ", ")}},
		Permissions: append(kube.Permissions("apps", "deployments", namespace, "list", "patch"),
			kube.Permissions("", "pods", namespace, "list")...),
		Done: done + " Flux's controllers",
		Do:   do,
	}
}
