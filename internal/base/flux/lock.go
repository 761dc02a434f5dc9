package flux

import "sync"

// KustomizeLock must be held while kustomize runs, also when one of Flux's libraries runs it.
// kustomize keeps its OpenAPI schema in package variables, and a build can replace that schema.
// Flux's libraries each have a private lock, which does not keep out the other libraries.
var KustomizeLock sync.Mutex
