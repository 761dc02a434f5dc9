package prereq

import (
	"errors"
	"fmt"

	"github.com/fluxstrap/fluxstrap/internal/base/sops"
	"github.com/fluxstrap/fluxstrap/internal/model/scan"
)

// ErrUndecryptable marks an encrypted object that another key would not help with.
var ErrUndecryptable = errors.New("cannot be decrypted")

// Unreadable returns the error for an object whose real content is not known.
func Unreadable(o scan.Object) error {
	if o.DecryptErr == nil || errors.Is(o.DecryptErr, sops.ErrNoKey) {
		return fmt.Errorf("%s in %s %w", o.Ref(), o.File, ErrUnreadable)
	}
	return fmt.Errorf("%s in %s %w: %w", o.Ref(), o.File, ErrUndecryptable, o.DecryptErr)
}
