package rules

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/plan"
)

// Storage checks that each new claim among Flux's objects has a StorageClass, or else a static volume.
func (Catalog) Storage() Rule {
	return Rule{IDs: []finding.ID{finding.CapacityStorage}, For: Install, Needs: Cluster, Run: storageClasses}
}

func storageClasses(p *Pass) (findings finding.List) {
	classes, volumes := p.Cluster.StorageClasses, p.Plan.Evidence.Volumes
	for _, claim := range plan.NewClaims(p.Plan) {
		class := claim.Spec.StorageClassName
		missing, found := "default StorageClass", slices.ContainsFunc(classes.Value, isDefaultClass)
		if class != nil {
			missing, found = "StorageClass "+*class, *class == "" || kube.Named(classes.Value, *class) != nil
		}
		static := slices.ContainsFunc(volumes.Value, func(v *corev1.PersistentVolume) bool { return binds(claim, v) })
		switch err := cmp.Or(classes.Err, volumes.Err); {
		case found || static:
		case err != nil:
			findings = append(findings, finding.CapacityStorage.
				Unknownf("could not list the StorageClasses and PersistentVolumes: %v", err))
		default:
			findings = append(findings, finding.CapacityStorage.
				Failf("there is no %s and no matching PersistentVolume, so claim %s would stay Pending",
					missing, claim.Name).
				Fixf("%s", classFix(classes.Value)))
		}
	}
	return findings
}

func isDefaultClass(c *storagev1.StorageClass) bool {
	return c.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
		c.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
}

// binds reports whether a claim may get a volume that exists. A volume that is reserved for it needs no class.
func binds(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) bool {
	if volume.Spec.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) < 0 {
		return false
	}
	if owner := volume.Spec.ClaimRef; owner != nil {
		return owner.Namespace == claim.Namespace && owner.Name == claim.Name && owner.UID == ""
	}
	lacks := func(mode corev1.PersistentVolumeAccessMode) bool {
		return !slices.Contains(volume.Spec.AccessModes, mode)
	}
	class := cmp.Or(claim.Spec.StorageClassName, new(""))
	return volume.Spec.StorageClassName == *class && !slices.ContainsFunc(claim.Spec.AccessModes, lacks)
}

func classFix(classes []*storagev1.StorageClass) string {
	if len(classes) == 0 {
		return "install a storage provisioner or create a PersistentVolume first, or leave storage out"
	}
	fix := "set storage.class to one of:"
	for _, c := range classes {
		fix += " " + c.Name
	}
	return fix
}
