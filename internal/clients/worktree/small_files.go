package worktree

import "sync"

const (
	maxSmallFile  = 64 << 10
	maxSmallTotal = 16 << 20
)

// smallFiles keeps the small files that were read from disk, because a check reads most of them several times.
type smallFiles struct {
	mu       sync.Mutex
	contents map[string][]byte
	total    int64
}

func (s *smallFiles) get(name string) (content []byte, kept bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	content, kept = s.contents[name]
	return content, kept
}

func (s *smallFiles) hasRoomFor(size int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return size <= maxSmallFile && s.total+size <= maxSmallTotal
}

func (s *smallFiles) add(name string, content []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.contents == nil {
		s.contents = map[string][]byte{}
	}
	s.contents[name] = content
	s.total += int64(cap(content))
}
