package prereq

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
	"github.com/fluxstrap/fluxstrap/internal/clients/chart"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

func (r *Resolver) accessTo(ctx context.Context, repository *sourcev1.HelmRepository) (chart.Access, error) {
	spec := repository.Spec
	if r.Anonymous {
		private := isCloudProvider(spec.Provider) || cmp.Or(spec.SecretRef, spec.CertSecretRef) != nil
		return chart.Access{PlainHTTP: spec.Insecure, Private: private}, nil
	}
	access, err := r.Access(ctx, repository.Namespace, spec.SecretRef, spec.CertSecretRef)
	access.PassCredentials, access.PlainHTTP = spec.PassCredentials, spec.Insecure
	return access, err
}

// isCloudProvider reports whether a source signs in with the identity of its pod.
func isCloudProvider(provider string) bool {
	return provider != "" && provider != sourcev1.GenericOCIProvider
}

// accessByURL finds the HelmRepository of a chart's dependency.
// With none, the dependency is fetched with no credential.
func (r *Resolver) accessByURL(ctx context.Context, namespace, url string) (access chart.Access) {
	o := r.find(func(o scan.Object) bool {
		return o.GetKind() == sourcev1.HelmRepositoryKind && o.GetNamespace() == namespace &&
			strings.TrimSuffix(text(o, "spec", "url"), "/") == strings.TrimSuffix(url, "/")
	})
	if o == nil {
		return access
	}
	if repository, err := read[sourcev1.HelmRepository](r, *o); err == nil {
		access, _ = r.accessTo(ctx, repository) // the download reports a credential that is missing
	}
	return access
}

// Access reads a source's Secrets. Any of the references may be nil.
func (r *Resolver) Access(
	ctx context.Context, namespace string, refs ...*meta.LocalObjectReference,
) (chart.Access, error) {
	var a chart.Access
	for _, name := range refs {
		if name == nil {
			continue
		}
		data, err := r.secret(ctx, namespace, name.Name)
		if err != nil {
			return a, err
		}
		a.Username = cmp.Or(a.Username, data[corev1.BasicAuthUsernameKey])
		a.Password = cmp.Or(a.Password, secret.Value(data[corev1.BasicAuthPasswordKey]))
		if config := data[corev1.DockerConfigJsonKey]; config != "" {
			a.DockerConfigs = append(a.DockerConfigs, secret.Value(config))
		}
		a.CA = append(a.CA, cmp.Or(data["ca.crt"], data["caFile"])...)
		if certificate := cmp.Or(data[corev1.TLSCertKey], data["certFile"]); certificate != "" {
			a.Certificate, a.Key = []byte(certificate), secret.Value(cmp.Or(data[corev1.TLSPrivateKeyKey], data["keyFile"]))
		}
	}
	return a, nil
}

func (r *Resolver) accessToRegistry(ctx context.Context, repository *sourcev1.OCIRepository) (chart.Access, error) {
	spec := repository.Spec
	access, err := r.Access(ctx, repository.Namespace, spec.SecretRef, spec.CertSecretRef)
	if err != nil {
		return access, err
	}
	access.MayBePlainHTTP = spec.Insecure
	access.AnyCertificate = spec.Insecure && spec.CertSecretRef == nil
	if spec.ServiceAccountName != "" {
		account := scan.Ref{Kind: "ServiceAccount", Namespace: repository.Namespace, Name: spec.ServiceAccountName}
		access.DockerConfigs = append(access.DockerConfigs, r.pullSecrets(ctx, account)...)
	}
	if spec.ProxySecretRef != nil {
		access.Proxy, err = r.proxy(ctx, repository.Namespace, spec.ProxySecretRef.Name)
	}
	return access, err
}

// pullSecrets returns the Docker configs of a ServiceAccount. The account and its Secrets may come only with Flux, and
// the chart may need none, so it is left to the download to report a missing login.
func (r *Resolver) pullSecrets(ctx context.Context, ref scan.Ref) (configs []secret.Value) {
	object, _ := r.Live(ctx, corev1.SchemeGroupVersion.WithKind(ref.Kind), ref.Namespace, ref.Name)
	if inGit := r.Get(ref); inGit != nil {
		object = inGit.Unstructured
	}
	if object == nil {
		return nil
	}
	account, err := kube.As[corev1.ServiceAccount](object)
	if err != nil {
		return nil
	}
	for _, pull := range account.ImagePullSecrets {
		data, _ := r.secret(ctx, ref.Namespace, pull.Name)
		if config := data[corev1.DockerConfigJsonKey]; config != "" {
			configs = append(configs, secret.Value(config))
		}
	}
	return configs
}

// proxy returns the URL of a source's proxy, or nothing for a Service, which only pods can reach.
func (r *Resolver) proxy(ctx context.Context, namespace, name string) (secret.Value, error) {
	data, err := r.secret(ctx, namespace, name)
	if err != nil {
		return "", err
	}
	address, err := url.Parse(data["address"])
	if err != nil || address.Host == "" {
		return "", fmt.Errorf("the key address of Secret %s/%s is not the URL of a proxy", namespace, name)
	}
	if strings.Contains(address.Hostname()+".", ".svc.") {
		return "", nil
	}
	if username := data[corev1.BasicAuthUsernameKey]; username != "" {
		address.User = url.UserPassword(username, data[corev1.BasicAuthPasswordKey])
	}
	return secret.Value(address.String()), nil
}

// secret returns the data of a Secret that must exist.
func (r *Resolver) secret(ctx context.Context, namespace, name string) (map[string]string, error) {
	ref := scan.Ref{Kind: "Secret", Namespace: namespace, Name: name}
	data, found, err := r.data(ctx, ref)
	if err == nil && !found {
		return nil, fmt.Errorf("%s %w", ref, chart.ErrNotSupplied)
	}
	return data, err
}
