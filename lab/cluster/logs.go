package cluster

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"path/filepath"
	"strconv"

	"github.com/fluxstrap/fluxstrap/lab/process"
)

// logFile names the log of the container's present run.
func (p *pod) logFile() string {
	return filepath.Join(p.workingFolder(), fmt.Sprintf("%s_%s_%d.log", p.object.Namespace, p.object.Name, p.restarts))
}

// workingFolder contains the pod's logs, and its program runs there. With a Pace, each pod has its own.
func (p *pod) workingFolder() string {
	if p.kubelet.pace == nil {
		return p.kubelet.cluster.dir
	}
	return p.home()
}

// logHandler serves the part of the kubelet's API that the API server asks for pod logs.
func (k *kubelet) logHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		previous := r.FormValue("previous") == "true"
		file := k.logOf(r.PathValue("namespace"), r.PathValue("pod"), previous)
		lines, err := strconv.Atoi(r.FormValue("tailLines"))
		if err != nil {
			lines = math.MaxInt
		}
		switch {
		case file != "":
			_, _ = io.WriteString(w, process.Tail(file, lines)) // It fails only if the client has gone.
		case previous:
			http.Error(w, fmt.Sprintf("previous terminated container %q in pod %q not found", r.PathValue("container"),
				r.PathValue("pod")), http.StatusBadRequest)
		}
	})
	return mux
}

func (k *kubelet) logOf(namespace, name string, previous bool) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, p := range k.pods {
		switch {
		case p.object.Namespace != namespace || p.object.Name != name:
		case previous:
			return p.previousLog
		default:
			return p.log
		}
	}
	return ""
}
