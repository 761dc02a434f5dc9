package rules_test

import (
	"strings"
	"testing"
)

func TestControllersThatTheFilesLack(t *testing.T) {
	crd := func(group, kind, version string) string {
		plural := strings.ToLower(kind) + "s"
		return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+"."+group+".toolkit.fluxcd.io",
			"spec: {group: "+group+".toolkit.fluxcd.io, scope: Namespaced, names: {kind: "+kind+", plural: "+plural+"},\n"+
				"  versions: [{name: "+version+", served: true}]}")
	}
	flux := func(version string) string {
		return controller(version, "") + crd("kustomize", "Kustomization", "v1") + crd("source", "GitRepository", "v1")
	}
	images := manifest("image.toolkit.fluxcd.io/v1beta2", "ImageRepository", "default/a", "") +
		manifest("image.toolkit.fluxcd.io/v1beta2", "ImageRepository", "default/b", "")
	lacks := want("warn build.controllers|only image-reflector-controller|default/a|default/b")
	table(t, map[string]row{
		"a Flux that has only the beta version": {change: files{components: flux("v2.5.1"), appsFile: images}, want: lacks},
		"a Flux that has no beta version":       {change: files{components: flux("v2.9.5"), appsFile: images}, want: lacks},
		"another Kustomization installs it": {
			change: files{components: flux("v2.5.1"), appsFile: images + crd("image", "ImageRepository", "v1beta2")},
		},
		"the files do not list Flux's parts": {change: files{components: controller("v2.5.1", ""), appsFile: images}},
	})
}
