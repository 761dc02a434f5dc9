package gitrepo

import (
	"strings"
	"testing"
)

func (s *server) offer(edits Edits) string {
	r, base := s.fetch()
	pushed, err := r.Offer(s.t.Context(), Offer{Base: base, Branch: "offer", Message: "ours\n", Edits: edits, Covers: func(file string) bool { return strings.HasPrefix(file, "ours/") }})
	check(s.t, err)
	return pushed
}

func TestAnOfferStaysOneCommit(t *testing.T) {
	s := newServer(t)
	s.commit("a")
	first := s.offer(Edits{"ours/x": {}})
	s.commit("b")
	if again := s.offer(Edits{"ours/x": {}}); again != "" {
		t.Errorf("the same offer pushed %s", again)
	}
	s.expect("rev-parse offer", first)

	s.offer(Edits{"ours/y": {}})
	s.expect("log --format=%s --name-only main..offer", "ours ours/y")
	s.expect("rev-list --count offer..main", "0")
}

func TestAnOfferGoesOnTopWhereItMayNotReplace(t *testing.T) {
	s := newServer(t)
	s.commit("a")
	s.offer(Edits{"ours/x": {}})
	s.git("config", "receive.denyNonFastForwards", "true")
	s.offer(Edits{"ours/y": {}})
	s.git("config", "receive.denyNonFastForwards", "false")
	s.git("switch", "offer")
	s.commit("note")
	s.git("switch", "main")
	s.offer(Edits{"ours/z": {}})
	s.offer(Edits{"ours/last": {}})
	s.expect("log --format=%s main..offer", "ours ours theirs ours ours")
	s.expect("diff --name-only main offer", "note ours/last")
}
