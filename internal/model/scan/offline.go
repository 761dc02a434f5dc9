package scan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
)

var (
	// remote matches all that kustomize 5.8 would download or clone.
	remote = regexp.MustCompile(`(?is)^(git::|https?:|(ssh|file)://|github\.com[/:]|[a-z][a-z0-9-]*@.*[/:])`)
	// gitBase matches those that kustomize certainly clones. Any other HTTP address may serve one plain file.
	gitBase = regexp.MustCompile(`(?i)^(git::|(ssh|file)://|github\.com[/:]|[a-z][a-z0-9-]*@|` +
		`https?://[^?]*(//|\.git($|[/?]))|https://github\.com/.*[?&](ref|version)=)`)
	// manifestFile matches an address that ends in the name of a file.
	manifestFile = regexp.MustCompile(`(?i)\.(ya?ml|json)($|\?)`)
	// credentials matches the parts of a URL that may hold a token.
	credentials = regexp.MustCompile(`(//)[^/]*@|[?&](?i:[a-z_]*token)=[^&]*`)
)

// offline returns a kustomization file less everything that kustomize would
// fetch. It has no option against that, and no hook but the file system.
func (e *export) offline(file string, data []byte) ([]byte, error) {
	var k types.Kustomization
	if err := k.Unmarshal(data); err != nil {
		e.invalid = e.kustomizationError(file, err)
		return data, nil // kustomize stops at the same error
	}
	k.FixKustomization()
	if err := e.globals.prepare(&k); err != nil {
		e.fail(err)
		return nil, err
	}
	if k.CheckEmpty() != nil {
		return data, nil
	}
	// This gives each object's file, and keeps a kustomization valid that is emptied below.
	k.BuildMetadata = append(k.BuildMetadata, types.OriginAnnotations)

	f := listing{e, file}
	f.checkEntries(&k)
	if e.limits.err != nil {
		return nil, e.limits.err
	}
	f.dropRemotes(&k)
	for _, entry := range k.Resources {
		e.resources[f.resolve(entry)] = true
	}
	f.noteListed(slices.Concat(k.Resources, k.Components)...)
	for _, patch := range k.Patches {
		f.noteSealed(patch.Path)
		f.noteListed(patch.Path)
	}
	for _, generator := range k.SecretGenerator {
		for _, entry := range generator.EnvSources {
			f.noteSealed(entry)
		}
	}
	if e.lenient {
		f.loosen(&k)
	}
	out, err := json.Marshal(k)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", file, err)
	}
	return out, e.limits.err
}

// A listing is a kustomization file, as the place that its entries are relative to.
type listing struct {
	*export
	file string
}

func (f listing) resolve(entry string) string { return path.Join(path.Dir(f.file), entry) }

// load returns the content of an entry that names a file, and else nil.
func (f listing) load(entry string) []byte {
	if name := f.resolve(entry); f.artifact.hasFile(name) {
		return f.served(name)
	}
	return nil
}

// noteListed records the entries that a person wrote, and not those that Flux's generator added.
func (f listing) noteListed(entries ...string) {
	for _, entry := range entries {
		if entry != "" && f.artifact.hasFile(f.file) && bytes.Contains(f.content(f.file), []byte(entry)) {
			f.listedBy[f.resolve(entry)] = mention{f.file, entry}
		}
	}
}

func (f listing) noteSealed(entry string) {
	if bytes.Contains(f.load(entry), []byte(sopsMarker)) {
		f.sealed = f.artifact.origin(f.resolve(entry))
	}
}

//nolint:staticcheck // kustomize still reads its deprecated fields, so they can name URLs too.
func (f listing) dropRemotes(k *types.Kustomization) {
	for _, list := range []*[]string{
		&k.Resources, &k.Components, &k.Crds, &k.Configurations, &k.Generators, &k.Transformers, &k.Validators,
	} {
		for i, entry := range *list {
			if remote.MatchString(entry) && f.artifact.hasFile(f.resolve(entry)) {
				(*list)[i] = "./" + entry // a file that only looks like a Git address
			}
		}
		known := len(f.gaps)
		*list = slices.DeleteFunc(*list, func(entry string) bool {
			if remote.MatchString(entry) && gitBase.MatchString(entry) && !manifestFile.MatchString(entry) {
				f.remoteBase = f.artifact.origin(f.file) + " lists " + credentials.ReplaceAllString(entry, "$1")
			}
			return f.unavailable(entry)
		})
		if list == &k.Resources {
			f.resourceGaps += len(f.gaps) - known
		}
	}
	for _, list := range []*[]string{&k.Generators, &k.Transformers, &k.Validators} {
		*list = slices.DeleteFunc(*list, f.pluginFetches)
	}
	for _, list := range []*[]types.Patch{&k.Patches, &k.PatchesJson6902} {
		*list = slices.DeleteFunc(*list, func(p types.Patch) bool { return f.unavailable(p.Path) })
	}
	k.PatchesStrategicMerge = slices.DeleteFunc(k.PatchesStrategicMerge,
		func(p types.PatchStrategicMerge) bool { return f.unavailable(string(p)) })
	k.Replacements = slices.DeleteFunc(k.Replacements,
		func(r types.ReplacementField) bool { return f.unavailable(r.Path) })
	for i := range k.ConfigMapGenerator {
		f.dropRemoteSources(&k.ConfigMapGenerator[i].KvPairSources)
	}
	for i := range k.SecretGenerator {
		f.dropRemoteSources(&k.SecretGenerator[i].KvPairSources)
	}
	if f.unavailable(k.OpenAPI["path"]) {
		k.OpenAPI = nil
	}
}

func (f listing) dropRemoteSources(s *types.KvPairSources) {
	s.EnvSources = slices.DeleteFunc(s.EnvSources, f.unavailable)
	s.FileSources = slices.DeleteFunc(s.FileSources, f.sourceUnavailable)
}

// sourceUnavailable is unavailable for a generator's file, which may be given as key=path.
func (f listing) sourceUnavailable(entry string) bool {
	_, file, _ := strings.Cut(entry, "=")
	return f.unavailable(entry) || f.unavailable(file)
}

// ListsRemote stands between the file and the address, in the entry of Build.Gaps for a remote base.
const ListsRemote = " lists the remote "

// unavailable reports, and records, that an entry cannot be had offline.
func (f listing) unavailable(entry string) bool {
	name := f.resolve(entry)
	switch {
	case remote.MatchString(entry):
		f.leaveOut(f.artifact.origin(f.file) + ListsRemote + credentials.ReplaceAllString(entry, "$1"))
	case entry != "" && !strings.Contains(entry, "\n") && f.artifact.opaqueAt(name) != "":
		f.leaveOut(fmt.Sprintf("%s is in %s", name, f.artifact.opaqueAt(name)))
	default:
		return false
	}
	return true
}

// pluginFiles holds the fields in which kustomize's built-in plugins name files, or have inline YAML.
type pluginFiles struct {
	Patch, Patches, JSONOp    string
	Path, TargetFilePath, Env string
	Paths, Files, Envs        []string
	Replacements              []struct{ Path string }
}

// pluginFetches looks into the configuration of a generator, transformer or
// validator, which is given inline or as a file. A folder is left out: it is a
// build of its own, whose outcome kustomize acts on before anyone can see it.
func (f listing) pluginFetches(entry string) bool {
	if f.artifact.hasDir(f.resolve(entry)) {
		f.leaveOut(fmt.Sprintf("%s takes plugin configurations from the folder %s", f.artifact.origin(f.file), entry))
		return true
	}
	for _, config := range f.documents(entry, entry) {
		var p pluginFiles
		data, err := config.MarshalJSON()
		if err == nil {
			// A field of another type is skipped, and the rest are still filled.
			_ = json.Unmarshal(data, &p)
		}
		place := f.artifact.origin(f.file)
		if f.artifact.hasFile(f.resolve(entry)) {
			place = f.artifact.origin(f.resolve(entry))
		}
		f.limits.checkInline(place, append(p.Paths, p.Patch, p.Patches, p.JSONOp)...)
		names := slices.Concat([]string{p.Path, p.TargetFilePath, p.Env}, p.Paths, p.Files, p.Envs)
		for _, r := range p.Replacements {
			names = append(names, r.Path)
		}
		if slices.ContainsFunc(names, f.sourceUnavailable) {
			return true
		}
	}
	return false
}

// documents returns the objects in some inline YAML, and in a file. What does
// not parse yields none, and is left for kustomize to report.
func (f listing) documents(inline, file string) []*resource.Resource {
	fromText, _ := parse([]byte(inline))
	fromFile, _ := parse(f.load(file))
	return append(fromText, fromFile...)
}

// isLocal reports whether a build fails whatever the parts that were left out contain.
func (e *export) isLocal(err error) bool {
	if err == nil || e.decrypted.needed || e.sealed != "" {
		return false
	}
	_, inFile := errors.AsType[*FileError](err)
	_, isStray := errors.AsType[*NotManifestError](err)
	// More objects cannot resolve a duplicate, but a component or a transformer can rename it.
	isDuplicate := strings.Contains(err.Error(), "already registered id") && e.resourceGaps == len(e.gaps)
	return inFile || isStray || isDuplicate
}

// loosen lets a kustomization build without the objects that were left out, so
// that the others are still known. A patch with a target may match nothing,
// while one without must find its object.
//
//nolint:staticcheck // as for dropRemotes
func (f listing) loosen(k *types.Kustomization) {
	var patches []types.Patch
	for _, p := range k.PatchesStrategicMerge {
		patches = append(patches, targeted(f.documents(string(p), string(p)))...)
	}
	for _, p := range k.Patches {
		switch {
		case f.decrypted.needed && bytes.Contains(f.load(p.Path), []byte(sopsMarker)): // it could not be decrypted
		case p.Target != nil, p.Path != "" && len(f.documents("", p.Path)) == 0: // kustomize reports a file that is wrong
			patches = append(patches, p)
		default:
			patches = append(patches, targeted(f.documents(p.Patch, p.Path))...)
		}
	}
	k.Patches, k.PatchesStrategicMerge, k.Replacements, k.Vars, k.Replicas = patches, nil, nil, nil, nil
	amends := func(g types.GeneratorArgs) bool { return g.Behavior == "merge" || g.Behavior == "replace" }
	k.ConfigMapGenerator = slices.DeleteFunc(k.ConfigMapGenerator,
		func(g types.ConfigMapArgs) bool { return amends(g.GeneratorArgs) })
	k.SecretGenerator = slices.DeleteFunc(k.SecretGenerator,
		func(g types.SecretArgs) bool { return amends(g.GeneratorArgs) })
}

func targeted(documents []*resource.Resource) []types.Patch {
	var patches []types.Patch
	for _, doc := range documents {
		if text, err := doc.AsYAML(); err == nil {
			id := resid.NewResIdWithNamespace(doc.GetGvk(), regexp.QuoteMeta(doc.GetName()),
				regexp.QuoteMeta(doc.GetNamespace()))
			patches = append(patches, types.Patch{Patch: string(text), Target: &types.Selector{ResId: id}})
		}
	}
	return patches
}

// parse reads objects as kustomize does, whose parser panics on some input.
func parse(data []byte) (objects []*resource.Resource, err error) {
	defer recoverTo(&err)
	return provider.NewDefaultDepProvider().GetResourceFactory().SliceFromBytes(data)
}
