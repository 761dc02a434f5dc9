package scan

import (
	"io"
	"log"
	"os"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"
)

// globals undoes what one build does to the process. Most builds do nothing.
type globals struct {
	muted, ownSchema bool
	stderr, discard  *os.File
	logs             io.Writer
}

// prepare is called before kustomize sees k.
func (g *globals) prepare(k *types.Kustomization) {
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
			return // the warnings are only noise
		}
		g.muted, g.stderr, g.discard, g.logs = true, os.Stderr, discard, log.Writer()
		os.Stderr = discard
		log.SetOutput(io.Discard)
	}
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
	*g = globals{}
}
