package gitea

import (
	"errors"
	"net/http"
	"strings"

	"code.gitea.io/sdk/gitea"

	"github.com/fluxstrap/fluxstrap/internal/clients/forge"
)

// errTitleInUse says that another deploy key has the title.
var errTitleInUse = errors.New("a key has that title")

// classify is the one place that reads the messages of Gitea and Forgejo.
func classify(response *gitea.Response, err error) error {
	if err == nil || response == nil || response.StatusCode < http.StatusMultipleChoices {
		return err
	}
	message := err.Error()
	if strings.HasPrefix(message, "unknown API error") { // the SDK goes on to quote a whole page that is not JSON
		message = ""
	}
	e := forge.NewError(response.Response, message)
	switch {
	case e.Status == http.StatusConflict:
		e.Kind = forge.ErrExists
	case strings.Contains(message, "already been added to this repository"),
		strings.Contains(message, "used as non-deploy key"):
		e.Kind = forge.ErrKeyInUse
	case strings.Contains(message, "key with the same name"), strings.Contains(message, "Key title has been used"):
		e.Kind = errTitleInUse
	}
	return e
}
