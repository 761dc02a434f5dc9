package desire

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
	"github.com/fluxstrap/fluxstrap/internal/model"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// Input is a Secret or ConfigMap that must not be in Git, or the Namespace for one.
type Input struct {
	*unstructured.Unstructured
	// LosesKey says that the apply removes a key, which a comparison with the live object cannot see.
	LosesKey bool
}

// A listedInput is an Input that the config asks for. For each key, it has the environment variable to read.
type listedInput struct {
	scan.Ref
	variables map[string]string
}

// listedInputs lists the inputs of the features. Those with no variable get their data in addInputs.
func listedInputs(features config.Features, namespace string) []listedInput {
	var all []listedInput
	add := func(kind string, in config.Input) {
		ref := scan.RefTo(kind, cmp.Or(in.Namespace, namespace), in.Name)
		all = append(all, listedInput{ref, in.Variables})
	}
	addSecret := func(name, key, variable string) {
		add("Secret", config.Input{Name: name, Variables: map[string]string{key: variable}})
	}
	for _, in := range features.Secrets {
		add("Secret", in)
	}
	for _, in := range features.ConfigMaps {
		add("ConfigMap", in)
	}
	if status := features.CommitStatus; status != nil {
		addSecret(render.CommitStatusName, "token", status.TokenVariable)
	}
	if alerts := features.Alerts; alerts != nil {
		addSecret(render.AlertsName, "address", alerts.AddressVariable)
	}
	if proxy := features.Proxy; proxy != nil && proxy.PasswordVariable != "" {
		addSecret(render.ProxySecret, "url", proxy.PasswordVariable)
	}
	if features.Webhook != nil {
		add("Secret", config.Input{Name: render.WebhookName})
	}
	if features.SignedCommits != nil {
		add("Secret", config.Input{Name: render.SignersSecret})
	}
	return all
}

// addInputs fills what the config file lists.
// It never follows Git's record of that: a repository must not choose which environment variables are read.
func addInputs(ctx context.Context, r *request, d *Desired) error {
	if user, password, given := strings.Cut(r.cfg.RegistryCreds.Reveal(), ":"); given {
		// This cannot fail: it only marshals text.
		login, _ := sourcesecret.GenerateDockerConfigJson(d.Components.Registry, user, password)
		data := map[string]string{corev1.DockerConfigJsonKey: string(login)}
		setInput(ctx, r, d, d.secretRef(d.Components.ImagePullSecret), data, false)
	}
	for _, in := range listedInputs(r.cfg.Features, d.Layout.Namespace) {
		stored, data := r.stored(ctx, d, in.Ref), map[string]string{}
		for _, key := range slices.Sorted(maps.Keys(in.variables)) {
			value := readVariable(r, d, in.variables[key], stored[key] != "")
			if value != "" && in.Name == render.ProxySecret {
				address, _ := url.Parse(r.cfg.Proxy.URL) // the config was validated
				address.User = url.UserPassword(address.User.Username(), value)
				value = address.String()
			}
			data[key] = withStoredAgeKeys(key, cmp.Or(value, stored[key]), stored[key])
		}
		switch in.Name {
		case render.AlertsName:
			if data["address"] != "" {
				checkAddress(d, in.variables["address"], data["address"])
			}
		case render.CommitStatusName:
			if r.state.CA != nil {
				data["ca.crt"] = string(r.state.CA)
			}
		case render.WebhookName:
			data["token"] = cmp.Or(stored["token"], rand.Text()+rand.Text())
		case render.SignersSecret:
			if err := readSigners(r, data); err != nil {
				return err
			}
		}
		setInput(ctx, r, d, in.Ref, data, true)
	}
	return nil
}

// readVariable reads an environment variable. It may be unset if the cluster has the value already.
func readVariable(r *request, d *Desired, name string, stored bool) string {
	value := r.Machine.Getenv(name)
	switch {
	case value != "":
		d.Variables = append(slices.Clip(d.Variables), name)
	case !stored:
		d.Note(finding.InputVariable.Failf("the environment variable %s is not set, "+
			"and the cluster does not have its value yet", name).
			Fixf("set this environment variable, or remove the setting that uses it from the config"))
	}
	return value
}

// readSigners names each key as source-controller tells the two kinds apart.
func readSigners(r *request, data map[string]string) error {
	for i, file := range r.cfg.SignedCommits.PublicKeys {
		content, err := r.Machine.ReadFile(r.cfg.Resolve(file))
		_, _, _, _, notSSH := ssh.ParseAuthorizedKey(content)
		origin := r.cfg.Origin(fmt.Sprintf("signedCommits.publicKeys[%d]", i))
		switch {
		case err != nil:
			return config.Errorf("%s: %w", origin, err)
		case strings.Contains(string(content), "PRIVATE KEY"):
			return config.Errorf("%s: %s contains a private key", origin, file)
		case strings.Contains(string(content), "-----BEGIN PGP PUBLIC KEY BLOCK-----"):
			data[fmt.Sprintf("%d.asc", i+1)] = string(content)
		case notSSH == nil:
			data[fmt.Sprintf("%d.sshpub", i+1)] = string(content)
		default:
			return config.Errorf("%s: %s contains neither an armoured OpenPGP public key nor an SSH one", origin, file)
		}
	}
	return nil
}

// setInput adds data to an Input. It is labelled as fluxstrap's only if a feature made it.
func setInput(ctx context.Context, r *request, d *Desired, ref scan.Ref, data map[string]string, ofFeature bool) {
	o := d.editInput(ref)
	live, _ := r.Cluster.Object(ctx, o.GroupVersionKind(), ref.Namespace, ref.Name) // the plan records the error
	if ofFeature && (live == nil || kube.MadeByFluxstrap(live)) {
		o.SetLabels(map[string]string{flux.ManagedByLabel: kube.Manager})
	}
	if _, isLogin := data[corev1.DockerConfigJsonKey]; isLogin {
		o.Object["type"] = string(corev1.SecretTypeDockerConfigJson)
	}

	// An apply removes the keys that fluxstrap applied before and now leaves out. One may be the only copy
	// of a value, so it is applied again. Only a signer is removed, who must no longer be trusted.
	applied, after := scan.Data(o.Unstructured), map[string]string{}
	maps.Copy(applied, data)
	for key, value := range scan.Data(cmp.Or(live, &unstructured.Unstructured{})) {
		_, wanted := applied[key]
		switch {
		case wanted:
		case !slices.Contains(kube.ManagersOf(live, "data", key), kube.ApplyManager):
			after[key] = value
		case ref.Name == render.SignersSecret:
			o.LosesKey = true
		default:
			applied[key] = value
		}
	}
	maps.Copy(after, applied)
	d.give(ref, after)
	setData(o.Unstructured, applied)
	if ref.Namespace != d.Layout.Namespace {
		d.editInput(scan.RefTo("Namespace", "", ref.Namespace))
	}
}

// setData replaces the entries of a Secret or ConfigMap.
func setData(o *unstructured.Unstructured, entries map[string]string) {
	data := map[string]any{}
	for key, value := range entries {
		data[key] = value
		if o.GetKind() == "Secret" {
			data[key] = base64.StdEncoding.EncodeToString([]byte(value))
		}
	}
	delete(o.Object, "stringData")
	o.Object["data"] = data
}

// editInput returns the Input of that name, and adds it if there is none. Other copies of the Desired keep theirs.
func (d *Desired) editInput(ref scan.Ref) *Input {
	d.Inputs = slices.Clone(d.Inputs)
	for i, o := range d.Inputs {
		if scan.RefOf(o.Unstructured) == ref {
			d.Inputs[i].Unstructured = o.DeepCopy()
			return &d.Inputs[i]
		}
	}
	kind := corev1.SchemeGroupVersion.WithKind(ref.Kind)
	d.Inputs = append(d.Inputs, Input{Unstructured: kube.New(kind, ref.Namespace, ref.Name)})
	return &d.Inputs[len(d.Inputs)-1]
}

// give lets later builds see the data of a Secret or ConfigMap.
func (d *Desired) give(ref scan.Ref, data map[string]string) {
	given := model.Given{}
	maps.Copy(given, d.Given)
	given[ref] = data
	d.Given = given
}

// noteLeftovers tells the user what leaves the config. It all stays in the cluster, since it may be the only copy.
// The exception is the webhook's Secret, whose token fluxstrap made up.
func noteLeftovers(ctx context.Context, r *request, d *Desired) {
	wanted := listedInputs(d.Setup.Features, d.Layout.Namespace)
	for _, old := range listedInputs(d.Installed.Features, d.Layout.Namespace) {
		stored, _, _ := r.lookup(ctx, d, old.Ref) // nothing is changed here, so a failed read only costs a note
		i := slices.IndexFunc(wanted, func(in listedInput) bool { return in.Ref == old.Ref })
		if i < 0 && stored != nil && old.Name != render.WebhookName {
			f := finding.Leftover(old.Kind, old.Namespace, old.Name, "the config no longer lists it")
			d.Note(f.With(decryptingWith(d.Tree, old.Ref)...))
		}
		for _, key := range slices.Sorted(maps.Keys(old.variables)) {
			if i >= 0 && wanted[i].variables[key] == "" && stored[key] != "" {
				d.Note(finding.PlanLeftover.Warnf("key %s stays in %s, though the config no longer lists it", key, old.Ref).
					Fixf("when nothing needs it: kubectl -n %s edit %s %s", old.Namespace, strings.ToLower(old.Kind), old.Name))
			}
		}
	}
}

func decryptingWith(tree *model.Tree, keys scan.Ref) (lines []string) {
	for _, b := range tree.Builds() {
		k := b.Kustomization
		if d := k.Spec.Decryption; d != nil && d.SecretRef != nil &&
			keys == scan.RefTo("Secret", k.Namespace, d.SecretRef.Name) {
			lines = append(lines, "keep it for now: Kustomization "+k.Name+" decrypts with it")
		}
	}
	return lines
}
