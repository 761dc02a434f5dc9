package scan

import (
	"errors"
	"io"
	"log"
	"os"
	"sync"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/fluxstrap/fluxstrap/internal/base/flux"
)

// errOwnSchema ends a build that cannot run beside others.
var errOwnSchema = errors.New("the build sets its own OpenAPI schema")

// globals undoes what builds do to the process. Most builds do nothing. The zero value is for a build that runs alone.
type globals struct {
	// shared says that it serves parallel builds, for which shareGlobals holds the lock.
	shared bool

	mu               sync.Mutex
	muted, ownSchema bool
	stderr, discard  *os.File
	logs             io.Writer
}

// shareGlobals lets builds run in parallel until release is called. kustomize 5.8 reads its schema without
// a lock, and writes it on first use and for a kustomization that sets openapi. So the schema is loaded here,
// and prepare refuses such a kustomization.
func shareGlobals() (g *globals, release func()) {
	g = &globals{}
	release = g.acquire()
	g.shared = true
	openapi.Schema()
	return g, release
}

// acquire is called before kustomize runs, and its result afterwards.
func (g *globals) acquire() (release func()) {
	if g.shared {
		return func() {}
	}
	flux.KustomizeLock.Lock()
	return func() {
		g.restore()
		flux.KustomizeLock.Unlock()
	}
}

// prepare is called before kustomize sees k.
func (g *globals) prepare(k *types.Kustomization) error {
	if len(k.OpenAPI) > 0 && g.shared {
		return errOwnSchema
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(k.OpenAPI) > 0 && !g.ownSchema {
		// In Flux a custom schema adds to the built-in one, and lasts for one
		// build. Flux reloads it for every build, which takes 100 ms each time.
		g.ownSchema = true
		openapi.Schema()
	}
	if len(*k.CheckDeprecatedFields()) > 0 && !g.muted {
		// kustomize 5.8 prints its warnings straight to os.Stderr. Rewriting
		// the deprecated fields instead would change the order of its steps.
		discard, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
		if err != nil {
			return nil // the warnings are only noise
		}
		g.muted, g.stderr, g.discard, g.logs = true, os.Stderr, discard, log.Writer()
		os.Stderr = discard
		log.SetOutput(io.Discard)
	}
	return nil
}

func (g *globals) restore() {
	if g.ownSchema {
		openapi.ResetOpenAPI()
	}
	if g.muted {
		os.Stderr = g.stderr
		log.SetOutput(g.logs)
		_ = g.discard.Close() // nothing written to it is wanted
	}
	g.muted, g.ownSchema = false, false
}
