package creds

import (
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sourcesecret"
	"github.com/fluxcd/flux2/v2/pkg/manifestgen/sync"
	"github.com/fluxcd/pkg/runtime/secrets"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/state"
)

const (
	// retiringAnnotation marks a switch that is not finished, and lists the fingerprints of
	// the keys that it replaces. After a killed run, the next could not otherwise know them.
	retiringAnnotation = "fluxstrap/retiring"
	// suppliedAnnotation has the fingerprint of a key that the user supplied or registered, which is never deleted.
	suppliedAnnotation = "fluxstrap/supplied-key"
	// ReplacesAnnotation specifies the Secret that an unfinished switch to or from a GitHub App must still delete.
	ReplacesAnnotation = "fluxstrap/replaces"
)

// fields returns the entries of a Secret that belong to one kind of credential.
func fields(auth config.Auth) []string {
	switch auth {
	case config.DeployKey:
		return []string{sourcesecret.PrivateKeySecretKey, sourcesecret.PublicKeySecretKey, sourcesecret.KnownHostsSecretKey}
	case config.Token:
		return []string{sourcesecret.PasswordSecretKey, sourcesecret.UsernameSecretKey, sourcesecret.BearerTokenKey}
	}
	return nil
}

// Holds reports whether a Secret, which may be nil, has a credential of the kind.
func Holds(s *corev1.Secret, auth config.Auth) bool {
	has := func(key string) bool { return s != nil && len(s.Data[key]) > 0 }
	switch auth {
	case config.DeployKey:
		return has(sourcesecret.PrivateKeySecretKey)
	case config.Token: // a password alone is a key's passphrase
		return has(sourcesecret.PasswordSecretKey) && has(sourcesecret.UsernameSecretKey) ||
			has(sourcesecret.BearerTokenKey)
	case config.GitHubApp:
		return has(secrets.KeyGitHubAppID)
	}
	return false
}

// Clashes reports whether a Secret contains a credential that cannot be combined with this kind.
// If a Secret has an App's entries, Flux uses the App.
func Clashes(s *corev1.Secret, auth config.Auth) bool {
	if auth == config.GitHubApp {
		return !Holds(s, auth) && (Holds(s, config.DeployKey) || Holds(s, config.Token))
	}
	return auth != config.NoAuth && Holds(s, config.GitHubApp)
}

// Pending returns the Secret that keeps a new key until a person has registered it.
func (p *Plan) Pending() *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: p.During.Namespace, Name: state.PendingName(p.During.Name), ResourceVersion: p.Awaited.replaces,
		},
		Data: map[string][]byte{
			sourcesecret.PrivateKeySecretKey: []byte(p.Pair.Private.Reveal()),
			sourcesecret.PublicKeySecretKey:  p.Pair.Public(),
		},
	}
}

// KnownHosts returns the host keys that the Secret will contain beside a new key.
func (p *Plan) KnownHosts() []byte { return p.During.Data[sourcesecret.KnownHostsSecretKey] }

// AuthInUse returns the kind of credential that a source is meant to use. Flux fails if the source and its Secret
// disagree about a GitHub App. The Secret then decides, since Git is easy to correct and a credential is not.
func AuthInUse(options sync.Options, stored *corev1.Secret) config.Auth {
	declared := AuthOf(options.URL, options.Secret, options.Provider)
	switch {
	case !Clashes(stored, declared):
		return declared
	case declared == config.GitHubApp:
		return AuthOf(options.URL, options.Secret, "")
	}
	return config.GitHubApp
}

// AuthOf returns the kind of credential that a source declares.
func AuthOf(url, secretName, provider string) config.Auth {
	switch {
	case provider == sourcev1.GitProviderGitHub:
		return config.GitHubApp
	case strings.HasPrefix(url, "ssh://"):
		return config.DeployKey
	case secretName == "", WorkloadIdentity(provider):
		return config.NoAuth
	}
	return config.Token
}

// WorkloadIdentity reports whether a source with this provider signs in with the cloud identity of its controller.
// There is then no credential for fluxstrap to store or to try.
func WorkloadIdentity(provider string) bool {
	return provider == sourcev1.GitProviderAzure || provider == sourcev1.GitProviderAWS
}

// Owned returns the keys that this cluster may delete: the Secret's own,
// those that it notes as replaced, and those with the cluster's identity in their title.
func Owned(keys []forge.Key, owner Owner, c state.Credential) []forge.Key {
	var annotations map[string]string
	if c.Secret.Value != nil {
		annotations = c.Secret.Value.Annotations
	}
	fingerprints := append(strings.Fields(annotations[retiringAnnotation]), fingerprint(c.Key))
	return slices.DeleteFunc(slices.Clone(keys), func(key forge.Key) bool {
		owned := owner.Owns(key.Title) || slices.Contains(fingerprints, key.Fingerprint())
		return !owned || key.Fingerprint() == annotations[suppliedAnnotation]
	})
}

// Supplied reports whether the Secret contains a key that the user supplied.
func Supplied(c state.Credential) bool {
	return c.Key != nil && c.Secret.Value.Annotations[suppliedAnnotation] == fingerprint(c.Key)
}

// stage computes the Secret's two states: with the new entries beside the old,
// so that no fetch fails, and with the old ones gone.
func (p *Plan) stage(r Request, entries map[string][]byte, supplied string) {
	during := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: r.Owner.Namespace, Name: r.Owner.Secret}}
	if p.Before != nil {
		during = p.Before.DeepCopy()
	}
	_, unfinished := during.Annotations[retiringAnnotation]
	changes := len(entries) > 0 || supplied != "" && supplied != during.Annotations[suppliedAnnotation]
	if !changes && !unfinished && !p.Switches {
		return
	}
	if during.Data == nil {
		during.Data = map[string][]byte{}
	}
	maps.Copy(during.Data, entries)
	maps.DeleteFunc(during.Data, func(_ string, value []byte) bool { return value == nil })
	if supplied != "" {
		metav1.SetMetaDataAnnotation(&during.ObjectMeta, suppliedAnnotation, supplied)
	}
	if former := r.Former.Secret.Value; former != nil {
		metav1.SetMetaDataAnnotation(&during.ObjectMeta, ReplacesAnnotation, former.Name)
		unfinished = true
	}

	after := during.DeepCopy()
	delete(after.Annotations, retiringAnnotation)
	delete(after.Annotations, ReplacesAnnotation)
	for _, other := range []config.Auth{config.DeployKey, config.Token} {
		if other != p.Auth && Holds(after, other) {
			maps.DeleteFunc(after.Data, func(key string, _ []byte) bool { return slices.Contains(fields(other), key) })
		}
	}
	if len(after.Data) < len(during.Data) || len(p.Retire)+len(p.RetireTokens) > 0 || unfinished {
		noted := strings.Fields(during.Annotations[retiringAnnotation])
		for _, key := range p.Retire {
			noted = append(noted, key.Fingerprint())
		}
		for _, token := range p.RetireTokens {
			noted = append(noted, token.Username)
		}
		slices.Sort(noted)
		metav1.SetMetaDataAnnotation(&during.ObjectMeta, retiringAnnotation, strings.Join(slices.Compact(noted), " "))
		p.After = after
	}
	if changes || p.Switches && p.Before != nil {
		p.During = during
	}
}
