package plan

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
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/kube"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

// An input is a Secret or ConfigMap that must not be in Git. For each key, it has the environment variable to read.
type input struct {
	scan.Ref
	variables map[string]string
}

// inputsOf lists the inputs of the features. Those with no variable get their data in planInputs.
func inputsOf(features config.Features, namespace string) []input {
	var all []input
	add := func(kind string, in config.Input) {
		ref := scan.Ref{Kind: kind, Namespace: cmp.Or(in.Namespace, namespace), Name: in.Name}
		all = append(all, input{ref, in.Variables})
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

// planInputs fills what the config file lists.
// It never follows Git's record of that: a repository must not choose which environment variables are read.
func (p *planner) planInputs(ctx context.Context) error {
	if user, password, given := strings.Cut(p.cfg.RegistryCreds.Reveal(), ":"); given {
		// This cannot fail: it only marshals text.
		login, _ := sourcesecret.GenerateDockerConfigJson(p.Components.Registry, user, password)
		data := map[string]string{corev1.DockerConfigJsonKey: string(login)}
		p.setInput(ctx, p.secretRef(p.Components.ImagePullSecret), data, false)
	}
	for _, in := range inputsOf(p.cfg.Features, p.Layout.Namespace) {
		stored, data := p.stored(ctx, in.Ref), map[string]string{}
		for _, key := range slices.Sorted(maps.Keys(in.variables)) {
			value := p.variable(in.variables[key], stored[key] != "")
			if value != "" && in.Name == render.ProxySecret {
				address, _ := url.Parse(p.cfg.Proxy.URL) // the config was validated
				address.User = url.UserPassword(address.User.Username(), value)
				value = address.String()
			}
			data[key] = withStoredAgeKeys(key, cmp.Or(value, stored[key]), stored[key])
		}
		switch in.Name {
		case render.WebhookName:
			data["token"] = cmp.Or(stored["token"], rand.Text()+rand.Text())
		case render.SignersSecret:
			if err := p.readSigners(data); err != nil {
				return err
			}
		}
		p.setInput(ctx, in.Ref, data, true)
	}
	return nil
}

// variable reads an environment variable. It may be unset if the cluster has the value already.
func (p *planner) variable(name string, stored bool) string {
	value := p.read.Getenv(name)
	switch {
	case value != "":
		p.Variables = append(p.Variables, name)
	case !stored:
		p.note(finding.InputVariable.Failf("the environment variable %s is not set, "+
			"and the cluster does not have its value yet", name).
			Fixf("set this environment variable, or remove the setting that uses it from the config"))
	}
	return value
}

// readSigners names each key as source-controller tells the two kinds apart.
func (p *planner) readSigners(data map[string]string) error {
	for i, file := range p.cfg.SignedCommits.PublicKeys {
		content, err := p.read.ReadFile(p.cfg.Resolve(file))
		_, _, _, _, notSSH := ssh.ParseAuthorizedKey(content)
		origin := p.cfg.Origin(fmt.Sprintf("signedCommits.publicKeys[%d]", i))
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

// setInput plans an object with the data. It is labelled as fluxstrap's only if a feature made it.
func (p *planner) setInput(ctx context.Context, ref scan.Ref, data map[string]string, ofFeature bool) {
	o := p.input(ref)
	live, _ := p.read.Object(ctx, o.GroupVersionKind(), ref.Namespace, ref.Name) // compareObjects records the error
	if ofFeature && (live == nil || kube.MadeByFluxstrap(live)) {
		o.SetLabels(map[string]string{flux.ManagedByLabel: kube.Manager})
	}
	if _, isLogin := data[corev1.DockerConfigJsonKey]; isLogin {
		o.Object["type"] = string(corev1.SecretTypeDockerConfigJson)
	}

	// An apply removes the keys that fluxstrap applied before and now leaves out. One may be the only copy
	// of a value, so it is applied again. Only a signer is removed, who must no longer be trusted.
	applied, after := dataOf(o.Unstructured), map[string]string{}
	maps.Copy(applied, data)
	for key, value := range dataOf(live) {
		_, wanted := applied[key]
		switch {
		case wanted:
		case !slices.Contains(kube.ManagersOf(live, "data", key), kube.ApplyManager):
			after[key] = value
		case ref.Name == render.SignersSecret:
			o.losesField = true
		default:
			applied[key] = value
		}
	}
	maps.Copy(after, applied)
	p.planned[ref] = after

	if ref.Kind == "Secret" {
		for key, value := range applied {
			applied[key] = base64.StdEncoding.EncodeToString([]byte(value))
		}
	}
	_ = unstructured.SetNestedStringMap(o.Object, applied, "data") // the object is ours, so data is a map
	if ref.Namespace != p.Layout.Namespace {
		p.input(scan.Ref{Kind: "Namespace", Name: ref.Namespace})
	}
}

// input returns the planned object of that name, and adds it if there is none.
func (p *planner) input(ref scan.Ref) *Object {
	for _, o := range p.Inputs {
		if ref == (scan.Ref{Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}) {
			return o
		}
	}
	o := &Object{Unstructured: kube.New(corev1.SchemeGroupVersion.WithKind(ref.Kind), ref.Namespace, ref.Name)}
	p.Inputs = append(p.Inputs, o)
	return o
}

func (p *planner) isInput(o *Object) bool { return slices.Contains(p.Inputs, o) }

// removeInputs handles what leaves the config. It all stays in the cluster, since it may be the only copy.
// The exception is the webhook's Secret, whose token fluxstrap made up.
func (p *planner) removeInputs(ctx context.Context) (steps []step.Step) {
	if !p.cfg.HasFeatures {
		return nil
	}
	wanted := inputsOf(p.Setup.Features, p.Layout.Namespace)
	for _, old := range inputsOf(p.Installed.Features, p.Layout.Namespace) {
		stored, _, _ := p.lookup(ctx, old.Ref) // nothing is changed here, so a failed read only costs a note
		i := slices.IndexFunc(wanted, func(in input) bool { return in.Ref == old.Ref })
		if i < 0 && stored != nil && old.Name != render.WebhookName {
			p.noteLeftover(old.Ref, "the config no longer lists it")
		}
		for _, key := range slices.Sorted(maps.Keys(old.variables)) {
			if i >= 0 && wanted[i].variables[key] == "" && stored[key] != "" {
				p.note(finding.PlanLeftover.Warnf("key %s stays in %s, though the config no longer lists it", key,
					old.Ref).
					Fixf("when nothing needs it: kubectl -n %s edit %s %s", old.Namespace, strings.ToLower(old.Kind),
						old.Name))
			}
		}
	}
	// The token identifies our hook, so the Secret is deleted after the hook, and a run after a crash can finish.
	if p.Setup.Webhook == nil {
		live, err := p.read.Object(ctx, corev1.SchemeGroupVersion.WithKind("Secret"), p.Layout.Namespace,
			render.WebhookName)
		if err == nil && live != nil && kube.MadeByFluxstrap(live) {
			steps = append(steps, step.Delete("the webhook's Secret", []*unstructured.Unstructured{live}))
		}
	}
	return steps
}

// noteLeftover tells the user about an object that stays, and how to delete it.
func (p *planner) noteLeftover(ref scan.Ref, why string) {
	f := finding.PlanLeftover.Warnf("%s stays in the cluster: %s", ref, why)
	for _, b := range p.Builds() {
		k := b.Kustomization
		decryption := cmp.Or(k.Spec.Decryption, &kustomizev1.Decryption{})
		if decryption.SecretRef != nil &&
			ref == (scan.Ref{Kind: "Secret", Namespace: k.Namespace, Name: decryption.SecretRef.Name}) {
			f = f.With("keep it for now: Kustomization " + k.Name + " decrypts with it")
		}
	}
	p.note(f.Fixf("when nothing needs it, and you have a copy of what you want to keep: kubectl -n %s delete %s %s",
		ref.Namespace, strings.ToLower(ref.Kind), ref.Name))
}
