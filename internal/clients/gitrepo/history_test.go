package gitrepo

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheHistoryIsFetchedAsFarAsItIsNeeded(t *testing.T) {
	s := newServer(t)
	s.commit("first")
	const later = 12 // more than the first fetch of the history has
	for i := range later {
		s.commit(fmt.Sprint("file", i))
	}
	r, head := s.fetch()
	count := 0
	for at := head; at != nil; count++ {
		var err error
		at, err = r.Parent(t.Context(), at)
		check(t, err)
	}
	changes, err := r.LastChanges(t.Context(), head, []string{"first", "file11", "absent"})
	check(t, err)
	if count != later+1 || len(changes) != 2 || !strings.HasPrefix(changes["file11"], head.Commit()[:7]) {
		t.Errorf("got %d commits, and the changes %v", count, changes)
	}
}
