package render

import (
	"strings"

	kustypes "sigs.k8s.io/kustomize/api/types"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// shardRoleLabel marks the controllers of a shard.
const shardRoleLabel = "sharding.fluxcd.io/role"

// shards builds each shard from gotk-components.yaml, so that an upgrade by any tool reaches it too.
func (s Setup) shards() part {
	sharded := []string{flux.Source, flux.Kustomize, flux.Helm}
	p := part{
		name: "shards", from: features(config.Features{Shards: s.Shards}), folders: map[string]kustomizationFile{},
		patches: []config.Patch{args(unsharded(controllers(sharded...)), "--watch-label-selector=!"+flux.ShardLabel)},
	}
	drop := func(target config.Selector) config.Patch {
		return config.Patch{Target: target, Patch: manifest("{apiVersion: v1, kind: Any, metadata: {name: any}, $patch: delete}")}
	}
	for _, shard := range s.Shards {
		patches := []config.Patch{
			drop(config.Selector{LabelSelector: flux.ComponentLabel + " notin (" + strings.Join(sharded, ",") + ")"}),
			drop(config.Selector{Kind: "CustomResourceDefinition|ServiceAccount"}),
			args(controllers(sharded...), "--watch-label-selector="+flux.ShardLabel+"="+shard),
			args(controllers(flux.Source), "--storage-adv-addr="+flux.Source+"-"+shard+".$(RUNTIME_NAMESPACE).svc."+s.ClusterDomain+"."),
			{Target: config.Selector{Kind: "Service"}, Patch: manifest("[{op: replace, path: /spec/selector/app, value: %s}]", flux.Source+"-"+shard)},
		}
		for _, name := range sharded {
			patches = append(patches, config.Patch{Target: controllers(name), Patch: manifest(
				"{apiVersion: apps/v1, kind: Deployment, metadata: {name: any, labels: {"+shardRoleLabel+": shard}}, spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}}}}",
				name+"-"+shard)})
		}
		p.folders[shard] = kustomizationFile{
			APIVersion: kustypes.KustomizationVersion, Kind: kustypes.KustomizationKind,
			Resources: []string{"../../" + ComponentsFile}, NameSuffix: "-" + shard, Patches: patches,
		}
	}
	return p
}
