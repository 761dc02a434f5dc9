package diagnose

import (
	"math"
	"time"
)

// A rule says how long one kind of cause may last before a wait ends on it.
// Every cause is shown after quietFor, whatever its rule. Only the time during which it is seen counts.
type rule struct {
	name     string
	patience time.Duration
}

const (
	atOnce       = 0
	untilTimeout = time.Duration(math.MaxInt64)
)

// These causes cannot pass by themselves. Some get a few seconds, so that a stale status is not believed.
var (
	deploymentGone      = rule{"the Deployment is deleted", 3 * time.Second}
	deploymentStopped   = rule{"the Deployment is scaled to zero", quietFor}
	controlPlaneStopped = rule{"a control plane component does not renew its Lease", 15 * time.Second}
	podForbidden        = rule{"a policy or quota refuses the pod", quietFor}
	imageInvalid        = rule{"the image can never be pulled", atOnce}
	crashLoop           = rule{"the container is in a crash loop", atOnce}
	crdMissing          = rule{"the container exits because a CRD is missing", 10 * time.Second}
	hostUntrusted       = rule{"the Git host's key or certificate is not trusted", atOnce}
	wrongHost           = rule{"DNS leads to another server", 10 * time.Second}
	secretWrong         = rule{"the source's Secret is missing or of another kind", 10 * time.Second}
	credentialRejected  = rule{"the Git host rejects the credential", 5 * time.Second}
	sourceInvalid       = rule{"the ref is missing, or its signature is not accepted", atOnce}
	workloadBroken      = rule{"a workload cannot work without a change", atOnce}
	applyInvalid        = rule{"the build, the apply or a health check has failed", atOnce}
)

// These causes usually last, but the first tries may also fail on a healthy system.
var (
	// A pull-through cache can miss once. The kubelet pulls again after 10 s.
	imageMissing = rule{"the registry does not have the image", 20 * time.Second}
	// A new grant on a registry needs time to take effect. The kubelet's fourth pull comes after 70 s.
	imageDenied = rule{"the registry denies the pull", 90 * time.Second}
	// source-controller's own tries end at 47 s, before the next at 95 s. fluxstrap asks for more.
	newCredentialRejected = rule{"the Git host does not know the new credential", time.Minute}
	// Another Kustomization may be about to raise the quota, or to push the image.
	workloadFails = rule{"a workload's image is missing, or its pods are refused or killed", 30 * time.Second}
	// A later commit, or a CRD from another Kustomization, may fix it. This covers a retryInterval of one minute.
	retryPending = rule{"a Kustomization has failed, and tries again soon", 70 * time.Second}
)

// These causes are normal while a cluster starts or scales, so only --timeout ends the wait.
var (
	controlPlaneSlow = rule{"no controller or scheduler has acted yet", untilTimeout}
	podDelayed       = rule{"the pod cannot be created or set up yet", untilTimeout}
	noNode           = rule{"the pod cannot be scheduled", untilTimeout}
	pullFailed       = rule{"a pull has failed", untilTimeout}
	crashed          = rule{"the container has exited", untilTimeout}
	restarted        = rule{"the container runs again, and is not ready yet", untilTimeout}
	probesTimeOut    = rule{"the kubelet's probes time out", untilTimeout}
	fetchFailed      = rule{"DNS, the network, the clock or the Git host is not ready", untilTimeout}
	downloadFailed   = rule{"the artifact is not available", untilTimeout}
	applyDelayed     = rule{"the API server, a webhook or a dependency is not ready", untilTimeout}
	workloadStarts   = rule{"a workload waits for something, or crashes", untilTimeout}
	releaseRetries   = rule{"helm-controller has retries left", untilTimeout}
)
