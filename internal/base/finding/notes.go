package finding

import (
	"slices"
	"strings"
)

// Notes are what planning has to say: the choices that it made, the obstacles that it met, and the reads that failed.
// A copy can be added to without a change to the original.
type Notes struct {
	Findings List
	// FailedReads are the errors of reads that the plan depends on.
	FailedReads []error
}

// Note adds findings.
func (n *Notes) Note(findings ...Finding) { n.Findings = slices.Concat(n.Findings, findings) }

// FailedRead records the errors that are not nil, so that the run does not go on as if nothing were there.
func (n *Notes) FailedRead(errs ...error) {
	n.FailedReads = slices.DeleteFunc(slices.Concat(n.FailedReads, errs), func(err error) bool { return err == nil })
}

// Leftover tells the user about a Secret or ConfigMap that stays, and how to delete it.
func Leftover(kind, namespace, name, why string) Finding {
	return PlanLeftover.Warnf("%s %s/%s stays in the cluster: %s", kind, namespace, name, why).
		Fixf("when nothing needs it, and you have a copy of what you want to keep: kubectl -n %s delete %s %s",
			namespace, strings.ToLower(kind), name)
}
