//go:build !windows

package gitrepo

import "os"

// createSelfDeleting returns a temporary file that has no name, and so exists only while it is open.
func createSelfDeleting(prefix string) (*os.File, error) {
	file, err := os.CreateTemp("", prefix)
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
