package render

import (
	"slices"

	"go.yaml.in/yaml/v3"
	kustypes "sigs.k8s.io/kustomize/api/types"

	"github.com/fluxstrap/fluxstrap/internal/config"
)

// RemoveFlux takes Flux's own manifests and the patches for them out of the folder. What else the folder applies
// stays, and so do the headers that record a config. Inputs are the files that the build of the folder reads.
func (f *Folder) RemoveFlux(inputs []string) {
	recorded, _ := f.Recorded(f.head) // a header that does not parse is reported by whoever read it first
	was := recorded.Features
	staying := Setup{Size: config.DefaultSize, Platform: config.NoPlatform, Features: config.Features{
		Webhook: was.Webhook, CommitStatus: was.CommitStatus, Alerts: was.Alerts,
		Secrets: was.Secrets, ConfigMaps: was.ConfigMaps, Prerequisites: was.Prerequisites,
	}}
	f.Configure(staying, false)
	f.Remove(Resource(ComponentsFile))
	f.Remove(Resource(SyncFile))

	file := Kustomization(f.files(), f.Dir())
	var k kustypes.Kustomization
	if file != "" && f.err == nil {
		f.err = yaml.Unmarshal(f.files().Content(file), &k)
	}
	isUnread := func(name string) bool { return name != file && !slices.Contains(inputs, name) }
	switch {
	case len(k.Resources)+len(k.ConfigMapGenerator)+len(k.SecretGenerator)+len(k.Components) > 0:
	case !slices.ContainsFunc(f.files().Under(f.Dir()), isUnread):
		f.RemoveAll()
	case file != "":
		f.edits[file] = []byte("apiVersion: " + kustypes.KustomizationVersion + "\nkind: Kustomization\nresources: []\n")
	}
}

// RemoveUntargetedPatches takes out the patches that kustomize rejects once their object is gone.
// It writes the kustomization file anew, without its comments.
func (f *Folder) RemoveUntargetedPatches() {
	f.list(f.Dir(), func(content []byte) ([]byte, error) {
		var k kustypes.Kustomization
		if err := yaml.Unmarshal(content, &k); err != nil {
			return nil, err
		}
		k.Patches = slices.DeleteFunc(k.Patches, func(p kustypes.Patch) bool { return p.Target == nil })
		k.PatchesStrategicMerge = nil //nolint:staticcheck // kustomize still reads this deprecated field.
		return yaml.Marshal(k)
	})
}
