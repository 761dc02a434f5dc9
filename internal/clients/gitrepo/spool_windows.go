package gitrepo

import (
	"crypto/rand"
	"os"
	"path/filepath"
)

// createSelfDeleting returns a temporary file that exists only while it is open.
func createSelfDeleting(prefix string) (*os.File, error) {
	const deleteOnClose = 0x04000000 // FILE_FLAG_DELETE_ON_CLOSE, which os.OpenFile passes on from Go 1.26
	name := filepath.Join(os.TempDir(), prefix+rand.Text())
	return os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL|deleteOnClose, 0o600)
}
