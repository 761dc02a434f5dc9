package render

import (
	"path"

	"github.com/fluxstrap/fluxstrap/internal/gitrepo"
)

// Starter returns a repository to begin with. Its three Kustomizations each wait until
// the one before is healthy, so that a CRD and its objects can arrive in one push.
// They specify Flux's own ServiceAccount, because under lockdown they would otherwise have no permissions.
func (l Layout) Starter() gitrepo.Edits {
	files, before := gitrepo.Edits{}, []map[string]string{}
	for _, layer := range []struct{ name, dir, holds string }{
		{"infra-controllers", "infrastructure/controllers", "CRDs, and the controllers that serve them"},
		{"infra-configs", "infrastructure/configs", "the controllers' configuration: issuers, policies, storage classes"},
		{"apps", "apps", "your applications"},
	} {
		files[path.Join(l.Path, layer.name+".yaml")] = []byte(manifest(`{
			apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %s, namespace: %[2]s}, spec: {
			path: %[3]s, dependsOn: %[4]s, sourceRef: {kind: GitRepository, name: %[2]s},
			interval: 10m, retryInterval: 1m, timeout: 5m, prune: true, wait: true,
			serviceAccountName: kustomize-controller}}`, layer.name, l.Namespace, Dotted(layer.dir), before))
		files[path.Join(layer.dir, "README.md")] = []byte("Flux applies every manifest in this folder. It is for " + layer.holds + ".\n")
		before = []map[string]string{{"name": layer.name}}
	}
	return files
}
