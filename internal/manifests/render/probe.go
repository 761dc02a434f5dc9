package render

import (
	"fmt"
	"path"
	"regexp"
	"strconv"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"github.com/fluxstrap/fluxstrap/internal/clients/gitrepo"
)

// ProbeLabel marks a probe's ConfigMap. Its value is the nonce: the user's build may change the name, but not this.
const ProbeLabel = "fluxstrap/probe"

// abandonedAfter is when another cluster's probe is taken to have been left by a killed run.
const abandonedAfter = 24 * time.Hour

// ProbeName names one cluster's probe: its file, ConfigMap and throwaway branch.
// It comes from the root's UID, which can be read with permissions in Flux's namespace only.
func ProbeName(root *kustomizev1.Kustomization) string {
	return fmt.Sprintf("fluxstrap-probe-%.8s", root.UID)
}

// ProbeEntry is the probe's file.
func ProbeEntry(name string) Entry { return Resource(name + ".yaml") }

// Probe returns the probe's manifest.
func Probe(name, namespace, nonce string, now time.Time) []byte {
	return fmt.Appendf(nil, `# Pushed by fluxstrap verify, which removes it again. It is safe to delete.
apiVersion: v1
kind: ConfigMap
metadata:
  name: %s
  namespace: %q
  labels:
    %s: %q
data:
  pushed: "%d"
`, name, namespace, ProbeLabel, nonce, now.Unix())
}

var (
	probeFile   = regexp.MustCompile(`^fluxstrap-probe-[0-9a-f]{8}\.yaml$`)
	probePushed = regexp.MustCompile(`pushed: ["'](\d+)`) // a formatter may change the quotes
)

// Strays returns the probes that killed runs left in Git: this cluster's, and
// those so old that their cluster must be gone.
func (l Layout) Strays(files *gitrepo.Snapshot, name string, now time.Time) []Entry {
	var strays []Entry
	for _, file := range files.Under(l.Dir()) {
		entry := Resource(path.Base(file))
		if !probeFile.MatchString(entry.file) || file != l.File(entry.file) {
			continue
		}
		abandoned := false
		if pushed := probePushed.FindSubmatch(files.Content(file)); pushed != nil {
			seconds, _ := strconv.ParseInt(string(pushed[1]), 10, 64)
			abandoned = now.Sub(time.Unix(seconds, 0)) > abandonedAfter
		}
		if abandoned || entry == ProbeEntry(name) {
			strays = append(strays, entry)
		}
	}
	return strays
}
