package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	sourceController    = "source-controller"
	kustomizeController = "kustomize-controller"
	revisionAnnotation  = "deployment.kubernetes.io/revision"
)

func readyDeployment(name string) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(name), Annotations: map[string]string{revisionAnnotation: "2"},
		},
		Spec:   appsv1.DeploymentSpec{Replicas: new(int32(1))},
		Status: appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1},
	}
}

func ownedBy(owner types.UID, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, UID: types.UID(name),
		OwnerReferences: []metav1.OwnerReference{{UID: owner, Controller: new(true)}},
	}
}

// A stateChange puts one symptom into the state that startingController returns.
type stateChange func(*State)

// startingController returns a source-controller whose pod has a node and is not ready yet, after the changes.
func startingController(changes ...stateChange) State {
	deployment := readyDeployment(sourceController)
	deployment.Status.AvailableReplicas = 0
	replicaSet := &appsv1.ReplicaSet{ObjectMeta: ownedBy(deployment.UID, "replica-set")}
	replicaSet.Annotations = map[string]string{revisionAnnotation: "2"}
	pod := &corev1.Pod{ObjectMeta: ownedBy(replicaSet.UID, "pod"), Spec: corev1.PodSpec{NodeName: "node"}}
	pod.Status.Phase = corev1.PodPending
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Image: "registry.test/source"}}
	s := State{
		Deployments: []*appsv1.Deployment{deployment},
		ReplicaSets: []*appsv1.ReplicaSet{replicaSet},
		Pods:        []*corev1.Pod{pod},
		Log:         func(*corev1.Pod, corev1.ContainerStatus) []string { return nil },
		Stopped:     func(string) bool { return false },
	}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func deploymentDeleted(s *State)    { s.Deployments[0].Name = "other" }
func scaledToZero(s *State)         { *s.Deployments[0].Spec.Replicas = 0 }
func generationNotSeen(s *State)    { s.Deployments[0].Generation = 2 }
func podOfOldRevision(s *State)     { s.ReplicaSets[0].Annotations[revisionAnnotation] = "1" }
func podTerminating(s *State)       { s.Pods[0].DeletionTimestamp = &metav1.Time{} }
func podWithoutNode(s *State)       { s.Pods[0].Spec.NodeName = "" }
func podNominated(s *State)         { s.Pods[0].Status.NominatedNodeName = "node" }
func podRunning(s *State)           { s.Pods[0].Status.Phase = corev1.PodRunning }
func containerReady(s *State)       { s.Pods[0].Status.ContainerStatuses[0].Ready = true }
func podEvicted(s *State)           { s.Pods[0].Status.Phase = corev1.PodFailed }
func onFargate(s *State)            { s.Pods[0].Spec.SchedulerName = "fargate-scheduler" }
func controlPlaneDown(s *State)     { s.Stopped = func(string) bool { return true } }
func backsOff(s *State)             { containerWaiting("CrashLoopBackOff", "")(s) }
func eventIsForAnotherPod(s *State) { s.Events[0].InvolvedObject.UID = "other" }

func runsAgain(s *State) {
	s.Pods[0].Status.ContainerStatuses[0].State.Running = &corev1.ContainerStateRunning{}
}

func withClaim(s *State) {
	s.Pods[0].Spec.Volumes = make([]corev1.Volume, 1)
	s.Pods[0].Spec.Volumes[0].PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
}

func inInitContainer(s *State) {
	status := &s.Pods[0].Status
	status.InitContainerStatuses = status.ContainerStatuses
	status.ContainerStatuses = nil
}

func podUnschedulable(s *State) {
	podWithoutNode(s)
	s.Pods[0].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Message: "Insufficient cpu"}}
}

func podRefused(message string) stateChange {
	return func(s *State) {
		s.Deployments[0].Status.Conditions = []appsv1.DeploymentCondition{
			{Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Message: message},
		}
	}
}

func containerWaiting(reason, message string) stateChange {
	return func(s *State) {
		status := &s.Pods[0].Status.ContainerStatuses[0]
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: reason, Message: message}
	}
}

func containerCrashed(reason string, restarts int32, log ...string) stateChange {
	return func(s *State) {
		status := &s.Pods[0].Status.ContainerStatuses[0]
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: reason, ExitCode: 137}
		status.RestartCount = restarts
		s.Log = func(*corev1.Pod, corev1.ContainerStatus) []string { return log }
	}
}

// podEvent adds an event that is older than the events before it.
func podEvent(reason, message string, count int32) stateChange {
	return func(s *State) {
		s.Events = append(s.Events, &corev1.Event{
			InvolvedObject: corev1.ObjectReference{UID: s.Pods[0].UID},
			Reason:         reason, Message: message, Count: count,
			LastTimestamp: metav1.Unix(int64(1000-len(s.Events)), 0),
		})
	}
}

func TestControllerCauseNamesTheFirstFault(t *testing.T) {
	const missingCRD = `no matches for kind \"Bucket\" in version \"source.toolkit.fluxcd.io/v1\"`
	for name, c := range map[string]struct {
		state    State
		id       string
		rule     rule
		evidence string
	}{
		"the Deployment is deleted": {startingController(deploymentDeleted), "controller.running", deploymentGone, ""},
		"it is scaled to zero":      {startingController(scaledToZero), "controller.running", deploymentStopped, "zero"},
		"nothing reconciles it": {
			startingController(generationNotSeen, controlPlaneDown),
			"cluster.control-plane", controlPlaneStopped, "kube-controller-manager",
		},
		"a quota is exceeded": {
			startingController(podRefused("exceeded quota: pods")),
			"controller.create", podForbidden, "exceeded quota: pods",
		},
		"a quota is not counted yet": {
			startingController(podRefused("status unknown for quota")), "controller.create", podDelayed, "",
		},
		"no scheduler runs": {
			startingController(podWithoutNode, controlPlaneDown),
			"cluster.control-plane", controlPlaneStopped, "kube-scheduler",
		},
		"the scheduler is slow": {startingController(podWithoutNode), "cluster.control-plane", controlPlaneSlow, ""},
		"another scheduler has the pod": {
			startingController(podWithoutNode, onFargate, controlPlaneDown), "controller.schedule", noNode, "fargate",
		},
		"a claim is not bound": {
			startingController(podWithoutNode, withClaim, controlPlaneDown), "controller.schedule", noNode, "data",
		},
		"a quota still counts the old pod": {
			startingController(podRefused("exceeded quota"), podTerminating), "controller.create", podDelayed, "",
		},
		"it runs again after a crash": {
			startingController(containerCrashed("Error", 1), runsAgain), "controller.crash", restarted, "not ready yet",
		},
		"no node has room": {
			startingController(podUnschedulable), "controller.schedule", noNode, "Insufficient cpu",
		},
		"a node is being added": {
			startingController(podUnschedulable, podEvent("TriggeredScaleUp", "", 1)),
			"controller.schedule", noNode, "",
		},
		"the pod preempts another": {
			startingController(podUnschedulable, podNominated), "controller.schedule", noNode, "",
		},
		"the registry is slow": {
			startingController(containerWaiting("ErrImagePull", "i/o timeout")),
			"controller.image", pullFailed, "registry.test/source",
		},
		"the newest event says that the image does not exist": {
			startingController(containerWaiting("ImagePullBackOff", "Back-off"),
				podEvent("Failed", "Failed to pull image: manifest unknown", 1),
				podEvent("Failed", "Failed to pull image: i/o timeout", 1)),
			"controller.image", imageMissing, "manifest unknown",
		},
		"an init container's image name is invalid": {
			startingController(containerWaiting("InvalidImageName", ""), inInitContainer),
			"controller.image", imageInvalid, "",
		},
		"a Secret is missing": {
			startingController(containerWaiting("CreateContainerConfigError", "secret proxy not found")),
			"controller.create", podDelayed, "secret proxy not found",
		},
		"a volume does not mount": {
			startingController(podEvent("FailedMount", "volume data", 1)), "controller.create", podDelayed, "volume data",
		},
		"it crashed twice": {
			startingController(containerCrashed("Error", 2, "unknown flag")),
			"controller.crash", crashed, "unknown flag",
		},
		"it crashed three times with no log": {
			startingController(containerCrashed("Error", 3), backsOff), "controller.crash", crashLoop, "API server",
		},
		"it is out of memory": {
			startingController(containerCrashed("OOMKilled", 1)), "controller.crash", crashed, "OOMKilled",
		},
		"a CRD is missing": {
			startingController(containerCrashed("Error", 1, missingCRD)),
			"crd.present", crdMissing, "buckets.source.toolkit.fluxcd.io",
		},
		"probes begin to time out": {
			startingController(podEvent("Unhealthy", "context deadline exceeded", 4)), "controller.probe", probesTimeOut, "",
		},
		"probes that time out cause the restarts": {
			startingController(containerCrashed("Error", 1), podEvent("Unhealthy", "Client.Timeout exceeded", 5)),
			"controller.probe", probesTimeOut, "NetworkPolicy",
		},
	} {
		causes := ControllerCause(c.state, sourceController)
		if len(causes) != 1 {
			t.Errorf("%s: got %v, want one cause", name, causes)
			continue
		}
		got := causes[0]
		if string(got.ID) != c.id || got.rule != c.rule || got.subject != sourceController {
			t.Errorf("%s: got %s for %s by %v, want %s by %v",
				name, got.ID, got.subject, got.rule, c.id, c.rule)
		}
		if !strings.Contains(fmt.Sprint(got.Summary, got.Details, got.Fix), c.evidence) || got.Fix == "" {
			t.Errorf("%s: got %v, want a fix and the words %q", name, got, c.evidence)
		}
	}
}

func TestAControllerThatIsOnlyStartingHasNoCause(t *testing.T) {
	crashed := containerCrashed("Error", 5)
	for name, state := range map[string]State{
		"its container is being created":   startingController(containerWaiting("ContainerCreating", "")),
		"its port is not open yet":         startingController(podEvent("Unhealthy", "connection refused", 9)),
		"it is ready after slow probes":    startingController(podEvent("Unhealthy", "timeout", 9), containerReady),
		"it is ready after a crash":        startingController(crashed, containerReady),
		"the crashed pod is an old one":    startingController(crashed, podOfOldRevision),
		"the crashed pod is being deleted": startingController(crashed, podTerminating),
		"its volume has mounted since":     startingController(podEvent("FailedMount", "", 1), podRunning),
		"the crashed pod was evicted":      startingController(crashed, podEvicted),
		"it pulls after a failed sandbox": startingController(
			podEvent("Pulling", "", 1), podEvent("FailedCreatePodSandBox", "", 1)),
		"it pulls again after a failed pull": startingController(containerWaiting("ImagePullBackOff", ""),
			podEvent("Pulling", "", 2), podEvent("Failed", "Failed to pull image: not found", 1)),
		"another pod has the event": startingController(podEvent("FailedMount", "", 1), eventIsForAnotherPod),
	} {
		if causes := ControllerCause(state, sourceController); causes != nil {
			t.Errorf("%s: got %v", name, causes)
		}
	}
}

func TestOnlyAControllerWithNoAvailablePodIsAnOutage(t *testing.T) {
	crashed := containerCrashed("Error", 5)
	oldPodAvailable := func(s *State) { s.Deployments[0].Status.AvailableReplicas = 1 }
	for name, c := range map[string]struct {
		state State
		want  []string
	}{
		"no Deployment is visible": {State{}, nil},
		"one crashes and one is absent": {
			startingController(crashed), []string{sourceController, kustomizeController},
		},
		"an old pod still works": {startingController(crashed, oldPodAvailable), []string{kustomizeController}},
	} {
		var got []string
		for _, outage := range Outages(c.state, []string{sourceController, kustomizeController}) {
			got = append(got, outage.subject)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestOnlyTheLeaderOfSourceControllerMustBeReady(t *testing.T) {
	for name, want := range map[string]bool{sourceController: true, kustomizeController: false} {
		d := readyDeployment(name)
		*d.Spec.Replicas, d.Status.Replicas, d.Status.UpdatedReplicas = 2, 2, 2
		if got := rolledOut(d); got != want {
			t.Errorf("%s with one of two pods ready: got %t", name, got)
		}
	}
}

func TestOneRestartIsOnlyAWarningInDoctor(t *testing.T) {
	state := startingController(containerCrashed("Error", 1), runsAgain)
	state.Deployments = append(state.Deployments, readyDeployment(kustomizeController))
	if findings := examineControllers(state); len(findings) != 1 || findings.Err() != nil {
		t.Errorf("got %v", findings)
	}
}
