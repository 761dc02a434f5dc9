package forge

import (
	"errors"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

// ErrBadAppKey is for a key that cannot sign for an App.
var ErrBadAppKey = errors.New("the App's private key is not an RSA key in PEM form without a passphrase")

// App is a GitHub App. Its InstallationID is looked up if zero.
type App struct {
	ID, InstallationID int64
	// Key is the private key, in PEM form.
	Key secret.Value
}

// Permissions are those that an installation was granted: each is "read", "write" or empty.
type Permissions struct{ Contents, PullRequests, Administration, Webhooks string }
