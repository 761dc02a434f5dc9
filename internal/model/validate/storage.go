package validate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

func (c *checker) claim(spec corev1.PersistentVolumeClaimSpec) {
	// A manifest with only a size may enlarge the claim of a StatefulSet.
	c.looksWhole = len(spec.AccessModes) > 0 || spec.StorageClassName != nil
	c.missingIf(len(spec.AccessModes) == 0, "spec.accessModes", "is required")
	c.accessModes(spec.AccessModes)
	size, hasSize := spec.Resources.Requests[corev1.ResourceStorage]
	c.missingIf(!hasSize, "spec.resources.requests.storage", "is required")
	c.rejectIf(hasSize && size.Sign() <= 0, "spec.resources.requests.storage", "must be greater than zero")
}

func (c *checker) accessModes(modes []corev1.PersistentVolumeAccessMode) {
	for i, mode := range modes {
		c.format(item("spec.accessModes", i), string(mode),
			oneOf("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"))
	}
}

func (c *checker) secret(secret *corev1.Secret) {
	dataKeys(c, "data", secret.Data)
	dataKeys(c, "stringData", secret.StringData)
	c.looksWhole = len(secret.Data)+len(secret.StringData) > 0 && c.knows("data", "stringData")
	for _, key := range map[corev1.SecretType][]string{
		corev1.SecretTypeTLS:              {corev1.TLSCertKey, corev1.TLSPrivateKeyKey},
		corev1.SecretTypeDockerConfigJson: {corev1.DockerConfigJsonKey},
		corev1.SecretTypeSSHAuth:          {corev1.SSHAuthPrivateKey},
	}[secret.Type] {
		_, inData := secret.Data[key]
		_, inStringData := secret.StringData[key]
		c.missingIf(!inData && !inStringData, "type", string(secret.Type)+" needs the key "+key)
	}
}

func dataKeys[T string | []byte](c *checker, field string, data map[string]T) {
	for _, key := range slices.Sorted(maps.Keys(data)) {
		c.required(field+"."+key, key, validation.IsConfigMapKey)
	}
}
