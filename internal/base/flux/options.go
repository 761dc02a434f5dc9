package flux

import (
	"fmt"
	"slices"
	"strings"
)

// An option is a flag or a feature gate, as Arguments names it. A controller exits if it gets one that it lacks.
type option struct {
	names, controllers []string
}

func flags(names string, controllers ...string) option {
	return option{strings.Fields(names), controllers}
}

func gates(names string, controllers ...string) option {
	o := option{controllers: controllers}
	for name := range strings.FieldsSeq(names) {
		o.names = append(o.names, GateFlag(name))
	}
	return o
}

// optionChanges are the options that a release adds and removes. One that a patch release adds counts for all of
// its minor release.
type optionChanges struct{ added, removed []option }

// optionsByRelease has one item for each of Releases. It is taken from each controller's main.go and features.go.
func optionsByRelease() []optionChanges {
	const s, k, h, n, reflector, automation = Source, Kustomize, Helm, Notification, ImageReflector, ImageAutomation
	autologin := flags("--aws-autologin-for-ecr --azure-autologin-for-acr --gcp-autologin-for-gcr", reflector)
	return []optionChanges{
		0: {added: []option{
			flags(`--concurrent --events-addr --feature-gates --health-addr --metrics-addr --watch-all-namespaces
				--enable-leader-election --leader-election-lease-duration --leader-election-release-on-cancel
				--leader-election-renew-deadline --leader-election-retry-period --kube-api-burst --kube-api-qps
				--log-encoding --log-level --max-retry-delay --min-retry-delay`, s, k, h, n, reflector, automation),
			flags("--watch-label-selector", s, k, h, reflector, automation),
			flags("--no-cross-namespace-refs", k, h, n, reflector, automation),
			flags("--requeue-dependency", s, k, h),
			flags("--ssh-hostkey-algos --ssh-kex-algos", s, automation),
			flags("--default-service-account --http-retry --insecure-kubeconfig-exec --insecure-kubeconfig-tls", k, h),
			flags(`--artifact-digest-algo --artifact-retention-records --artifact-retention-ttl --helm-cache-max-size
				--helm-cache-purge-interval --helm-cache-ttl --helm-chart-file-max-size --helm-chart-max-size
				--helm-index-max-size --storage-addr --storage-adv-addr --storage-path`, s),
			flags("--no-remote-bases", k),
			flags(`--graceful-shutdown-timeout --oom-watch-current-memory-path --oom-watch-interval
				--oom-watch-max-memory-path --oom-watch-memory-threshold`, h),
			flags("--rate-limit-interval --receiverAddr", n),
			flags("--storage-path --storage-value-log-file-size", reflector),
			autologin,
			gates("CacheSecretsAndConfigMaps", s, k, h, n, reflector, automation),
			gates("DisableStatusPollerCache", k),
			gates("AllowDNSLookups CorrectDrift DetectDrift OOMWatch", h),
			gates("GitAllBranchReferences GitForcePushBranch GitShallowClone", automation),
		}, removed: []option{gates("OptimizedGitClones", s)}},
		1: {added: []option{
			flags("--interval-jitter-percentage", s, k, h), flags("--concurrent-ssa", k), gates("DisableFailFastBehavior", k),
		}},
		2: {added: []option{
			flags("--override-manager", k), flags("--snapshot-digest-algo", h), gates("AdoptLegacyReleases", h),
		}},
		3: {added: []option{gates(StrictGate, k)}},
		4: {added: []option{flags("--export-http-path-metrics", n)}},
		5: {added: []option{gates("GroupChangeLog", k)}},
		6: {added: []option{
			flags("--token-cache-max-duration --token-cache-max-size", s, k, n, reflector, automation),
			flags("--gc-interval", reflector),
			gates(ObjectIdentityGate, s, k, n, reflector, automation),
			gates("DisableChartDigestTracking", h),
		}},
		7: {added: []option{
			flags("--watch-configs-label-selector", s, k, h, n, reflector, automation),
			flags("--default-service-account", s, n, reflector, automation),
			flags("--default-kubeconfig-service-account", k, h),
			flags("--default-decryption-service-account --sops-age-secret", k),
			flags("--token-cache-max-duration --token-cache-max-size", h),
			flags("--requeue-dependency", reflector),
			gates("DisableConfigWatchers", k, h, n),
			gates("AdditiveCELDependencyCheck ExternalArtifact", k, h),
			gates("CancelHealthCheckOnNewRevision", k),
			gates(ObjectIdentityGate, h),
			gates("GitSparseCheckout", automation),
		}, removed: []option{autologin}},
		8: {added: []option{
			flags("--custom-apply-stage-kinds", k),
			flags("--http-timeout --override-manager", h),
			gates("DirectSourceFetch", k, h),
			gates("MigrateAPIVersion", k),
			gates("CancelHealthCheckOnNewRevision DefaultToRetryOnFailure "+Helm3Gate, h),
		}},
		9: {added: []option{
			flags("--sops-vault-configmap", k), flags("--storage-compression-threshold", reflector),
			gates("FluxStorage", reflector),
		}},
		10: {added: []option{
			flags("--spiffe-broker-endpoint --spiffe-broker-id", s, k, h, n),
			flags("--authorized-event-server-spiffe-id", s, k, h),
			flags("--authorized-artifact-server-spiffe-id", k, h),
			flags("--authorized-artifact-client-spiffe-id", s),
			flags("--authorized-notifier-spiffe-id --authorized-receiver-spiffe-id", n),
			flags("--override-manager-before-dry-run", k),
			gates("DisableCommitStatusEvent", k),
		}},
	}
}

// Options returns the flags and feature gates of a controller in a minor release, as Arguments names them.
// It returns nil if they are not known.
func Options(controller string, minor uint) (names []string) {
	table := optionsByRelease()
	isUnread := minor == 10 && strings.HasPrefix(controller, "image-") // their source is not published yet
	if int(minor) >= len(table) || isUnread {
		return nil
	}
	for _, release := range table[:minor+1] {
		removed := namesFor(controller, release.removed)
		names = append(names, namesFor(controller, release.added)...)
		names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(removed, name) })
	}
	return names
}

// OptionHistory returns the releases that add and remove an option of a controller. Each is empty if none does.
func OptionHistory(controller, name string) (added, removed string) {
	for minor, release := range optionsByRelease() {
		if slices.Contains(namesFor(controller, release.added), name) {
			added = fmt.Sprintf("2.%d", minor)
		}
		if slices.Contains(namesFor(controller, release.removed), name) {
			removed = fmt.Sprintf("2.%d", minor)
		}
	}
	return added, removed
}

func namesFor(controller string, options []option) (names []string) {
	for _, o := range options {
		if slices.Contains(o.controllers, controller) {
			names = append(names, o.names...)
		}
	}
	return names
}
