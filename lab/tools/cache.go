package tools

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Cache is a folder of things that are slow to make, shared by all runs of the lab.
type Cache struct {
	Dir string
	// Progress takes a line for each entry that has to be made or waited for.
	Progress io.Writer
}

// UserCache returns the lab's folder in the user's cache.
func UserCache(progress io.Writer) (Cache, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return Cache{}, fmt.Errorf("find the cache folder: %w", err)
	}
	return Cache{Dir: filepath.Join(base, "fluxstrap-lab"), Progress: progress}, nil
}

// Entry returns the folder named key, after calling fill on it if no run has done so yet.
// The key must change whenever the content would.
func (c Cache) Entry(ctx context.Context, key, doing string, fill func(dir string) error) (string, error) {
	dir := filepath.Join(c.Dir, key)
	// Conda environments hold their own path, so an entry is made in place and marked, not renamed.
	marker := filepath.Join(dir, ".complete")
	if exists(marker) {
		return dir, nil
	}
	lock, err := c.lock(ctx, key)
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }() // The lock ends with the process at the latest.
	if exists(marker) {
		return dir, nil
	}

	c.say(doing)
	start := time.Now()
	if err := os.RemoveAll(dir); err != nil {
		return "", fmt.Errorf("clear unfinished %s: %w", key, err)
	}
	if err := fill(dir); err != nil {
		return "", fmt.Errorf("make %s: %w", key, err)
	}
	if err := os.WriteFile(marker, nil, 0o600); err != nil {
		return "", fmt.Errorf("mark %s as complete: %w", key, err)
	}
	c.say(fmt.Sprintf("  done in %s", time.Since(start).Round(time.Second)))
	return dir, nil
}

func (c Cache) lock(ctx context.Context, key string) (*flock.Flock, error) {
	if err := os.MkdirAll(c.Dir, 0o750); err != nil {
		return nil, fmt.Errorf("create the cache folder: %w", err)
	}
	lock := flock.New(filepath.Join(c.Dir, key+".lock"))
	held, err := lock.TryLock()
	if err == nil && !held {
		c.say("Waiting for another run that is making " + key)
		_, err = lock.TryLockContext(ctx, 200*time.Millisecond)
	}
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", key, err)
	}
	return lock, nil
}

func (c Cache) say(line string) {
	_, _ = fmt.Fprintln(c.Progress, line) // Lost progress is no reason to fail.
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
