package desire

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/creds"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/prereq"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

// chooseCredential decides on the Secret with which the root's source signs in.
func chooseCredential(ctx context.Context, r *request, d *Desired, rotate bool) (err error) {
	if d.Source != nil && cmp.Or(d.Source.Kind, sourcev1.GitRepositoryKind) != sourcev1.GitRepositoryKind {
		choosePullSecret(ctx, r, d)
		return nil
	}
	var notes finding.Notes
	d.Credential, notes, err = creds.For(ctx, r.Host, creds.Need{
		Config: r.cfg, State: r.state, Layout: d.Layout, Source: d.Source, Built: d.Tree.Objects(), Rotate: rotate,
	})
	d.Note(notes.Findings...)
	d.FailedRead(notes.FailedReads...)
	return err
}

// choosePullSecret is for a root that is not in Git. It stores the user's login, and tries the result.
func choosePullSecret(ctx context.Context, r *request, d *Desired) {
	spec, login := d.Source.Spec, r.cfg.OCILogin()
	if login.Host != "" && login.Host == prereq.RegistryOf(spec.URL) && spec.SecretRef != nil {
		storeLogin(ctx, r, d, d.secretRef(spec.SecretRef.Name), login)
	}
	// Flux cannot fetch its own credential from the tree.
	resolver := &prereq.Resolver{Lookup: model.Inputs{Live: r.Cluster, Given: d.Given}.Lookup}
	access, err := resolver.Access(ctx, d.Layout.Namespace, spec.SecretRef)
	switch ofCloud := spec.Provider != "" && spec.Provider != sourcev1.GenericOCIProvider; {
	case err != nil:
		d.ArtifactErr = err
	case d.Source.Kind != sourcev1.OCIRepositoryKind, ofCloud:
		d.ArtifactErr = state.ErrUntested
	default:
		ref := cmp.Or(spec.Reference, &sourcev1.GitRepositoryRef{})
		artifact := &sourcev1.OCIRepositoryRef{Tag: ref.Tag, SemVer: ref.SemVer}
		d.ArtifactErr = r.Charts.FindArtifact(ctx, chart.Origin{URL: spec.URL, Access: access, Artifact: artifact})
	}
}

// storeLogin sets the login for one registry in a pull Secret, and keeps those for the others.
func storeLogin(ctx context.Context, r *request, d *Desired, ref scan.Ref, login config.OCILogin) {
	type dockerConfig struct {
		Auths map[string]json.RawMessage `json:"auths"`
	}
	var stored, added dockerConfig
	// These cannot fail, but for a stored config that is not JSON, which no client can use either.
	text, _ := sourcesecret.GenerateDockerConfigJson(login.Host, login.Username, login.Password.Reveal())
	_ = json.Unmarshal(text, &added)
	_ = json.Unmarshal([]byte(r.stored(ctx, d, ref)[corev1.DockerConfigJsonKey]), &stored)
	merged := dockerConfig{map[string]json.RawMessage{}}
	maps.Copy(merged.Auths, stored.Auths)
	maps.Copy(merged.Auths, added.Auths)
	text, _ = json.Marshal(merged)
	setInput(ctx, r, d, ref, map[string]string{corev1.DockerConfigJsonKey: string(text)}, false)
}
