package app

import (
	"slices"
	"testing"
)

const (
	twoWaves = minimal + "repo: acme/fleet\nclusters: [{name: eu, wave: 2}, {name: staging}, {name: us, wave: 2}]"
	written  = "key push apply finish"
)

func newFleet(t *testing.T) *site { return newSite(t, "staging", "eu", "us") }

// before wants the last time of one event to come before the last time of another.
func (s *site) before(first, second event) {
	s.Helper()
	latest := slices.Clone(s.events)
	slices.Reverse(latest)
	if i := slices.Index(latest, second); i < 0 || slices.Index(latest, first) < i {
		s.Errorf("want %v before %v, got %v", first, second, s.events)
	}
}

func TestALaterWavePlansAgainOnceTheEarlierOneIsDone(t *testing.T) {
	s := newFleet(t)
	a := s.app(twoWaves)
	s.ends(a, s.install(a), 0, "3 clusters: 3 ")
	s.saw("staging", "read "+written)
	for _, name := range []string{"eu", "us"} {
		s.saw(name, "read read "+written)
		s.before(event{"staging", "finish"}, event{name, "read"})
	}
}

func TestAFleetWritesNothingUnlessEveryClusterMayStart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(*site)
		code   int
		says   string
	}{
		"a check fails in the last wave": {
			change: func(s *site) { breakRepository(s.worlds["us"]) }, code: 3, says: "skipped until us is done",
		},
		"two contexts are one cluster": {
			change: func(s *site) { s.worlds["us"].State.Cluster.ID = s.worlds["eu"].State.Cluster.ID },
			code:   3, says: "this is the same cluster as eu",
		},
		"the last wave lacks consent": {change: func(s *site) { guessed(s.worlds["us"]) }, code: 2, says: "--yes"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFleet(t)
			c.change(s)
			a := s.app(twoWaves)
			s.ends(a, s.install(a), c.code, c.says)
			for _, name := range []string{"staging", "eu", "us"} {
				s.saw(name, "read")
			}
		})
	}
}

func TestAFailedWaveStopsTheNext(t *testing.T) {
	s := newFleet(t)
	s.once("staging", "finish", func() error { return errBroken })
	a := s.app(twoWaves)
	s.ends(a, s.install(a), 1, "the server broke", "skipped until staging is done")
	s.saw("eu", "read")
	s.saw("us", "read")
}

func TestAFailedClusterDoesNotStopItsOwnWave(t *testing.T) {
	s := newFleet(t)
	s.once("eu", "push", func() error { return errBroken })
	a := s.app(twoWaves)
	s.ends(a, s.install(a), 1, "eu: the server broke")
	s.saw("eu", "read read key push undo")
	s.saw("us", "read read "+written)
}

// Exit code 3 would promise that nothing has changed, and the first wave has.
func TestAWaveThatIsRefusedWhenItsTurnComes(t *testing.T) {
	s := newFleet(t)
	s.once("staging", "finish", func() error {
		breakRepository(s.worlds["us"])
		return nil
	})
	a := s.app(twoWaves)
	s.ends(a, s.install(a), 1, "bad.yaml", "skipped until us is done")
	s.saw("eu", "read read")
	s.saw("us", "read read")
}

func TestADryRunOfAFleetJudgesEveryCluster(t *testing.T) {
	s := newFleet(t)
	breakRepository(s.worlds["staging"])
	a := s.app(twoWaves)
	s.ends(a, a.DryRun(t.Context(), false), 3, "3 clusters: 2 ", "1 refused")
	for _, name := range []string{"staging", "eu", "us"} {
		s.saw(name, "read")
	}
}
