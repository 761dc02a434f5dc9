package diagnose

import (
	"net/url"
	"regexp"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/kube"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

var hostFault = regexp.MustCompile(`status code: (5\d\d|429)|rate limit`)

// SourceCause reads why a fetch failed. It is the one place that matches on source-controller's messages.
func SourceCause(source *kube.Source, newCredential bool) []Cause {
	message := Ready(source.Status.Conditions).Message
	address, err := url.Parse(source.Spec.URL)
	if err != nil {
		address = &url.URL{}
	}
	explain := func(r rule, what, fix string) []Cause {
		return cause(source.Name+what, r, finding.SyncFetch.Failf("%s", strings.ReplaceAll(what, "HOST", address.Host)).
			With(message).Fixf("%s", fix))
	}
	const repair = "run fluxstrap install to give the cluster a working credential"
	switch {
	case says(message, "knownhosts:", "no common algorithm for host key"):
		return explain(hostUntrusted, "the SSH host key of HOST does not match the cluster's known_hosts",
			"if the host key really changed, run fluxstrap install, which gets the new one from the Git host's "+
				"API or your known_hosts")
	case says(message, "certificate is valid for"):
		return explain(wrongHost, "the cluster reaches a server that is not HOST",
			"a DNS search domain with a wildcard record is the likely cause; "+
				"remove it from the nodes' resolv.conf, or lower ndots")
	case says(message, "has expired or is not yet valid"):
		return explain(fetchFailed, "the certificate of HOST is expired or not yet valid, "+
			"according to the node's clock",
			"check the node's clock, and the dates of the certificate")
	case says(message, "x509:"):
		return explain(hostUntrusted, "the cluster does not trust the certificate of HOST",
			"give the cluster its CA: fluxstrap install --ca-file FILE")
	case says(message, "proxyconnect"):
		return explain(fetchFailed, "the cluster cannot reach its proxy", "check HTTPS_PROXY on source-controller")
	case says(message, "no such host", "server misbehaving", ":53: "):
		return explain(fetchFailed, "the cluster cannot resolve HOST",
			"check the cluster's DNS, and that no NetworkPolicy blocks it for Flux's namespace")
	case hostFault.MatchString(message):
		return explain(fetchFailed, "HOST returns errors or rate-limits the cluster's requests",
			"try again once the host has recovered")
	case says(message, "connection refused", "i/o timeout", "deadline exceeded", "unreachable", "no route to host",
		"connection reset", "socks connect", "Bad Gateway", "EOF"):
		return explain(fetchFailed, "the cluster cannot connect to HOST", connectFix(address))
	case says(message, "failed to get secret"):
		return explain(secretWrong, "the source's Secret is missing", repair)
	case says(message, "github app data"):
		return explain(secretWrong, "the source and its Secret disagree on whether a GitHub App is used",
			"run fluxstrap install --auth github-app to correct both")
	case says(message, "could not refresh installation id", "/access_tokens: 40", "/installation: 40"), // an App, in Flux 2.8 and in 2.9
		says(message, "unable to authenticate", "authentication required", "authorization failed", "repository not found",
			"Repository not found"):
		if newCredential {
			return explain(newCredentialRejected, "HOST rejects the cluster's new credential",
				"check that the organisation allows it, and run again")
		}
		return explain(credentialRejected, "HOST rejects the cluster's credential", repair)
	case says(message, "signature verification", "unable to verify"):
		return explain(sourceInvalid, "the source does not accept the signature of the latest commit",
			"push a commit that one of the keys in spec.verify has signed")
	case says(message, "couldn't find remote ref"),
		meta.IsStatusConditionTrue(source.Status.Conditions, fluxmeta.StalledCondition):
		return explain(sourceInvalid, "the branch, tag or commit of the source cannot be fetched",
			"correct "+source.Kind+" "+source.Name)
	}
	return explain(fetchFailed, "the cluster cannot fetch from HOST", "read source-controller's log")
}

func connectFix(address *url.URL) string {
	switch {
	case address.Scheme != "ssh":
		return "allow network access to it from Flux's namespace, or set HTTPS_PROXY on source-controller"
	case strings.TrimSuffix(address.Host, ":22") == config.GitHubHost:
		return "port 22 is often blocked; run again with --ssh-hostname ssh.github.com:443"
	}
	return "allow access to the SSH port from Flux's namespace, use another port with --ssh-hostname, " +
		"or use HTTPS with --auth token"
}

// KustomizationCause reads why an apply failed. It is the one place that matches on kustomize-controller's messages.
func KustomizationCause(k *kustomizev1.Kustomization) []Cause {
	ready, name := Ready(k.Status.Conditions), k.Namespace+"/"+k.Name
	failed := finding.SyncApply.Failf("Kustomization %s cannot be applied", name).With(ready.Message).
		Fixf("%s", applyFix(k))
	switch {
	case ready.Reason == fluxmeta.ArtifactFailedReason && says(ready.Message, "failed to download"):
		return cause(name, downloadFailed, noDownload().With(ready.Message))
	case ready.Reason == fluxmeta.ArtifactFailedReason && !says(ready.Message, "path not found"):
		return cause(name, downloadFailed, finding.SyncArtifact.Failf("Kustomization %s has nothing to apply", name).
			With(ready.Message).Fixf("check the status of its source"))
	case ready.Reason == fluxmeta.DependencyNotReadyReason:
		return cause(name, applyDelayed, failed.Fixf("check the Kustomization that it depends on"))
	case ready.Reason == fluxmeta.HealthCheckCanceledReason:
		return nil
	case ready.Reason == fluxmeta.HealthCheckFailedReason:
		return cause(name, applyInvalid, finding.SyncHealth.
			Failf("Kustomization %s waits for an object that is not healthy", name).With(ready.Message).
			Fixf("fix that object; until then, each commit waits for the Kustomization's full timeout"))
	case isServerFault(ready.Message):
		return cause(name, applyDelayed, failed.Fixf("check the API server or the webhook in this message"))
	}
	return cause(name, applyInvalid, failed)
}

// isServerFault reports whether a controller's message blames the way to the API server, the server or a webhook.
func isServerFault(message string) bool {
	return says(message, "failed calling webhook", "conversion webhook", "etcdserver:", "the object has been modified",
		"unable to handle the request", "oo many requests", "leader election lost",
		"context canceled", "deadline exceeded", "Timeout", "i/o timeout", "TLS handshake timeout",
		"connection refused", "connection reset", "connection lost", "no route to host", "network is unreachable",
		"GOAWAY", "unexpected EOF")
}

// stuckDownload sees the failure that kustomize-controller reports only after minutes of retries.
// The status is the same while a large artifact is being unpacked, so it is not named at once.
func stuckDownload(k *kustomizev1.Kustomization) []Cause {
	if !strings.HasPrefix(progress(k), "Fetching manifests") {
		return nil
	}
	// Every try begins with this status, so each has its own age.
	try := k.Name + Ready(k.Status.Conditions).LastTransitionTime.String()
	return []Cause{
		{Finding: noDownload().With(progress(k)), rule: downloadFailed, subject: try, normalFor: 20 * time.Second},
	}
}

func noDownload() finding.Finding {
	return finding.SyncArtifact.Failf("kustomize-controller cannot download the artifact from source-controller").
		Fixf("check pod networking and DNS in Flux's namespace, --cluster-domain, " +
			"and that NO_PROXY covers the cluster's domain")
}
