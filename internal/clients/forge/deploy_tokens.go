package forge

import (
	"strings"
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

// DeployToken is a user name and a password with which Git can fetch one repository over HTTPS.
type DeployToken struct {
	ID             int64
	Name, Username string
	// Value is the password. The host shows it only once, when it creates the token.
	Value secret.Value
	// Expires is zero for never.
	Expires time.Time
}

// IsDeployTokenUser reports whether a user name is one that GitLab generates for a deploy token.
func IsDeployTokenUser(name string) bool { return strings.HasPrefix(name, "gitlab+deploy-token-") }
