package render

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/fluxcd/flux2/v2/pkg/manifestgen"
	"github.com/fluxcd/pkg/apis/meta"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// Each of these names an option's objects for notification-controller, and the Secret that they read.
const (
	WebhookName      = "fluxstrap-webhook"
	CommitStatusName = "fluxstrap-commit-status"
	AlertsName       = "fluxstrap-alerts"
)

type metadata struct {
	Name      string            `json:"name"`
	Namespace string            `json:"namespace,omitempty"`
	Labels    map[string]string `json:"labels"`
}

// metadata labels an object of ours as part of the install.
func (s Setup) metadata(name string) metadata {
	return metadata{name, s.Namespace, map[string]string{
		manifestgen.PartOfLabelKey: manifestgen.PartOfLabelValue, manifestgen.InstanceLabelKey: s.Namespace, flux.ManagedByLabel: kube.Manager,
	}}
}

// WebhookPath returns where notification-controller serves the Receiver with this token.
func WebhookPath(token, namespace string) string {
	return fmt.Sprintf("/hook/%x", sha256.Sum256([]byte(token+WebhookName+namespace)))
}

func (s Setup) webhook() part {
	receiver := s.Provider.Spec().Receiver
	return part{
		name: "webhook", from: features(config.Features{Webhook: s.Webhook}), needsAPI: !s.Provider.Has(config.Webhooks),
		objects: []string{manifest(`{
			apiVersion: notification.toolkit.fluxcd.io/v1, kind: Receiver, metadata: %s, spec: {
			type: %s, events: %s, secretRef: {name: %s},
			resources: [{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, name: %s}]}}`,
			s.metadata(WebhookName), receiver.Type, receiver.Events, WebhookName, s.Namespace)},
	}
}

type provider struct {
	Type      string `json:"type"`
	Address   string `json:"address,omitempty"`
	Channel   string `json:"channel,omitempty"`
	SecretRef struct {
		Name string `json:"name"`
	} `json:"secretRef"`
	CertSecretRef *meta.LocalObjectReference `json:"certSecretRef,omitempty"`
}

// EventSource is an item of an Alert's eventSources.
type EventSource struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
}

// Alert is the part of an Alert or a Provider that fluxstrap reads.
type Alert struct {
	Spec struct {
		provider
		EventSources []EventSource `json:"eventSources"`
	} `json:"spec"`
}

// AlertedKinds returns the kinds whose failures the alerts report.
func AlertedKinds() []string { return []string{"GitRepository", "Kustomization", "HelmRelease"} }

// Notifying is what the notifications depend on besides the config.
type Notifying struct {
	// AlertNamespaces are those that the alerts cover beside Flux's own.
	AlertNamespaces []string
	// StatusCA says that the Secret for commit statuses has the CA of the Git host.
	StatusCA bool
}

// Notifying reads back what the files were written with.
func (l Layout) Notifying(files *gitrepo.Snapshot) (n Notifying) {
	for _, name := range []string{AlertsName, CommitStatusName} {
		objects, _ := Objects(files, l.File(name+".yaml")) // a file that does not parse is written again
		for _, o := range slices.Concat(kube.AllAs[Alert](objects, "Alert"), kube.AllAs[Alert](objects, "Provider")) {
			n.StatusCA = n.StatusCA || o.Spec.CertSecretRef != nil
			for _, source := range o.Spec.EventSources {
				if source.Namespace != "" && !slices.Contains(n.AlertNamespaces, source.Namespace) {
					n.AlertNamespaces = append(n.AlertNamespaces, source.Namespace)
				}
			}
		}
	}
	return n
}

func (s Setup) alert(name string, to provider, severity string, sources []EventSource) []string {
	const api = "apiVersion: notification.toolkit.fluxcd.io/v1beta3"
	to.SecretRef.Name = name
	return []string{
		manifest("{"+api+", kind: Provider, metadata: %s, spec: %s}", s.metadata(name), to),
		manifest("{"+api+", kind: Alert, metadata: %s, spec: {providerRef: {name: %s}, eventSeverity: %s, eventSources: %s}}",
			s.metadata(name), name, severity, sources),
	}
}

func (s Setup) commitStatus() part {
	to := provider{Type: string(s.Provider.Spec().Name), Address: s.StatusAddress}
	if s.StatusCA {
		to.CertSecretRef = &meta.LocalObjectReference{Name: CommitStatusName}
	}
	return part{
		name: "commit-status", from: features(config.Features{CommitStatus: s.CommitStatus}),
		needsAPI: !s.Provider.Has(config.CommitStatuses),
		objects:  s.alert(CommitStatusName, to, "info", []EventSource{{Kind: "Kustomization", Name: "*"}}),
	}
}

func (s Setup) alerts() part {
	a := cmp.Or(s.Alerts, &config.Alerts{})
	var sources []EventSource
	for _, namespace := range append([]string{""}, s.AlertNamespaces...) {
		for _, kind := range AlertedKinds() {
			sources = append(sources, EventSource{kind, "*", namespace})
		}
	}
	return part{
		name: "alerts", from: features(config.Features{Alerts: s.Alerts}),
		objects: s.alert(AlertsName, provider{Type: a.Type, Channel: a.Channel}, cmp.Or(a.Severity, "error"), sources),
	}
}
