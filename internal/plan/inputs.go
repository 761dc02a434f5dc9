package plan

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/cluster"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/flux"
	"github.com/fluxstrap/fluxstrap/internal/render"
	"github.com/fluxstrap/fluxstrap/internal/scan"
)

// input is a Secret or ConfigMap that Git must not hold. For each key, it names the variable with its value.
type input struct {
	scan.Ref
	variables map[string]string
}

// inputsOf lists the inputs of the features. Those with no variable get their data in planInputs.
func inputsOf(features config.Features, namespace string) []input {
	var all []input
	add := func(kind string, in config.Input) {
		all = append(all, input{scan.Ref{Kind: kind, Namespace: cmp.Or(in.Namespace, namespace), Name: in.Name}, in.Variables})
	}
	for _, in := range features.Secrets {
		add("Secret", in)
	}
	for _, in := range features.ConfigMaps {
		add("ConfigMap", in)
	}
	if status := features.CommitStatus; status != nil {
		add("Secret", config.Input{Name: render.CommitStatusName, Variables: map[string]string{"token": status.TokenVariable}})
	}
	if alerts := features.Alerts; alerts != nil {
		add("Secret", config.Input{Name: render.AlertsName, Variables: map[string]string{"address": alerts.AddressVariable}})
	}
	if proxy := features.Proxy; proxy != nil && proxy.PasswordVariable != "" {
		add("Secret", config.Input{Name: render.ProxySecret, Variables: map[string]string{"url": proxy.PasswordVariable}})
	}
	if features.Webhook != nil {
		add("Secret", config.Input{Name: render.WebhookName})
	}
	if features.SignedCommits != nil {
		add("Secret", config.Input{Name: render.SignersSecret})
	}
	return all
}

// planInputs fills what the config file names. Git's record of it is never followed: a repository must not choose which variables are read.
func (p *Plan) planInputs(ctx context.Context, f *facts.Facts) error {
	cfg, namespace := f.Config, p.Layout.Namespace
	if user, password, given := strings.Cut(cfg.RegistryCreds.Reveal(), ":"); given {
		login, _ := sourcesecret.GenerateDockerConfigJson(p.Components.Registry, user, password) // it only marshals text
		ref := scan.Ref{Kind: "Secret", Namespace: namespace, Name: p.Components.ImagePullSecret}
		p.addInput(ctx, f, ref, map[string]string{corev1.DockerConfigJsonKey: string(login)}, false)
	}
	for _, in := range inputsOf(cfg.Features, namespace) {
		live, _, _ := f.Lookup(ctx, in.Ref) // unseen counts as absent, and the check of rights says why
		data := map[string]string{}
		for _, key := range slices.Sorted(maps.Keys(in.variables)) {
			value, set := p.variable(in.variables[key], live[key] != "")
			if data[key] = value; !set {
				data[key] = live[key]
			} else if in.Name == render.ProxySecret {
				address, _ := url.Parse(cfg.Proxy.URL) // the config was validated
				address.User = url.UserPassword(address.User.Username(), value)
				data[key] = address.String()
			}
		}
		switch in.Name {
		case render.WebhookName:
			data["token"] = cmp.Or(live["token"], rand.Text()+rand.Text())
		case render.SignersSecret:
			if err := readSigners(cfg, data); err != nil {
				return err
			}
		}
		p.addInput(ctx, f, in.Ref, data, true)
	}
	return nil
}

// variable reads one, and notes that it did. It may be unset if the cluster has the value already.
func (p *Plan) variable(name string, stored bool) (value string, set bool) {
	switch value = os.Getenv(name); {
	case value != "":
		p.Variables = append(p.Variables, name)
	case !stored:
		p.note(finding.InputVariable.Failf("%s is not set, and the cluster does not hold its value yet", name).Fixf("set it, or take what reads it out of the config"))
	}
	return value, value != ""
}

// readSigners names each key as source-controller tells the two kinds apart.
func readSigners(cfg *config.Config, data map[string]string) error {
	for i, file := range cfg.SignedCommits.PublicKeys {
		content, err := os.ReadFile(cfg.Resolve(file))
		_, _, _, _, notSSH := ssh.ParseAuthorizedKey(content)
		switch origin := cfg.Origin(fmt.Sprintf("signedCommits.publicKeys[%d]", i)); {
		case err != nil:
			return config.Errorf("%s: %w", origin, err)
		case strings.Contains(string(content), "PRIVATE KEY"):
			return config.Errorf("%s: %s holds a private key", origin, file)
		case strings.Contains(string(content), "-----BEGIN PGP PUBLIC KEY BLOCK-----"):
			data[fmt.Sprintf("%d.asc", i+1)] = string(content)
		case notSSH == nil:
			data[fmt.Sprintf("%d.sshpub", i+1)] = string(content)
		default:
			return config.Errorf("%s: %s holds neither an armoured OpenPGP public key nor an SSH one", origin, file)
		}
	}
	return nil
}

// addInput plans an object with the data. Only one that fluxstrap made, and may remove, is labelled as its own.
func (p *Plan) addInput(ctx context.Context, f *facts.Facts, ref scan.Ref, data map[string]string, removable bool) {
	o := newInput(ref)
	encoded := maps.Clone(data)
	for key, value := range data {
		if ref.Kind == "Secret" {
			encoded[key] = base64.StdEncoding.EncodeToString([]byte(value))
		}
	}
	_ = unstructured.SetNestedStringMap(o.Object, encoded, "data") // the object is new
	if _, pull := data[corev1.DockerConfigJsonKey]; pull {
		o.Object["type"] = string(corev1.SecretTypeDockerConfigJson)
	}
	if o.compare(ctx, f); removable && (o.Live == nil || ours(o.Live)) {
		o.SetLabels(map[string]string{flux.ManagedByLabel: cluster.Manager})
	}
	// A key that left the config goes too: it may be a signer who is no longer trusted.
	if o.Live != nil && ours(o.Live) {
		if stored, _, _ := unstructured.NestedStringMap(o.Live.Object, "data"); len(stored) > len(data) {
			o.Action = Change
		}
	}
	p.Inputs = append(p.Inputs, o)
	f.Assume(ref, data)

	if ref.Namespace != p.Layout.Namespace && !slices.ContainsFunc(p.Inputs, func(in *Object) bool { return in.GetKind() == "Namespace" && in.GetName() == ref.Namespace }) {
		namespace := newInput(scan.Ref{Kind: "Namespace", Name: ref.Namespace})
		namespace.compare(ctx, f)
		p.Inputs = append(p.Inputs, namespace)
	}
}

func newInput(ref scan.Ref) *Object {
	o := &Object{Unstructured: &unstructured.Unstructured{}}
	o.SetAPIVersion("v1")
	o.SetKind(ref.Kind)
	o.SetNamespace(ref.Namespace)
	o.SetName(ref.Name)
	return o
}

func ours(o *unstructured.Unstructured) bool {
	return o.GetLabels()[flux.ManagedByLabel] == cluster.Manager
}

// removeInputs lists the inputs of features that are turned off. The age key is none of them: it may be the only copy.
func (p *Plan) removeInputs(ctx context.Context, f *facts.Facts) {
	if !f.Config.HasFeatures {
		return
	}
	wanted := inputsOf(p.Setup.Features, p.Layout.Namespace)
	had := p.Installed.Features
	had.Webhook = &config.Webhook{} // its Secret outlasts the hook, so that a killed run's successor finds both
	for _, in := range inputsOf(had, p.Layout.Namespace) {
		o := newInput(in.Ref)
		if o.compare(ctx, f); o.Live != nil && ours(o.Live) && !slices.ContainsFunc(wanted, func(w input) bool { return w.Ref == in.Ref }) {
			p.Remove = append(p.Remove, o.Live)
		}
	}
}
