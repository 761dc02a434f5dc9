package app

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/fluxstrap/fluxstrap/internal/app/observe"
	"github.com/fluxstrap/fluxstrap/internal/app/report"
	"github.com/fluxstrap/fluxstrap/internal/clients"
	"github.com/fluxstrap/fluxstrap/internal/clients/cluster"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/plan"
	"github.com/fluxstrap/fluxstrap/internal/state"
	"github.com/fluxstrap/fluxstrap/internal/step"
)

const (
	minimal = "profile: minimal\n"
	// aWholeRun is what happens to a cluster in a run that nothing disturbs.
	aWholeRun = "read lock key push apply unlock finish"
)

// A site is a Backend in memory. Planning and the rules are real, and the steps only note that they ran.
type site struct {
	*testing.T
	// worlds are by context. The world of a run without a fleet has the name "".
	worlds map[string]*fixture.World
	// at, if set, is called at each event of a cluster. Its error is the result of that read or step.
	at func(cluster, event string) error
	// contested is how often another run has the Lease first.
	contested int

	mu      sync.Mutex
	events  []event
	servers map[*observe.Observer]plan.Server
	out     strings.Builder
}

type event struct{ cluster, name string }

// newSite has an empty cluster for each name, or one cluster if there are no names.
func newSite(t *testing.T, names ...string) *site {
	t.Parallel()
	s := &site{T: t, worlds: map[string]*fixture.World{"": fixture.New(t)}, servers: map[*observe.Observer]plan.Server{}}
	for _, name := range names {
		w := fixture.New(t)
		w.State.Cluster.Context, w.State.Cluster.ID = name, state.Of(name, nil)
		s.worlds[name] = w
	}
	return s
}

func (s *site) world() *fixture.World { return s.worlds[""] }

// note records an event.
func (s *site) note(cluster, name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, event{cluster, name})
	if s.at == nil {
		return nil
	}
	return s.at(cluster, name)
}

// once makes something happen at the first event with that name, on one cluster.
func (s *site) once(cluster, name string, happen func() error) {
	s.at = func(c, n string) error {
		if c != cluster || n != name {
			return nil
		}
		s.at = nil
		return happen()
	}
}

func (s *site) Read(_ context.Context, request observe.Request) (*observe.Observer, error) {
	name := request.Config.Context
	if err := s.note(name, "read"); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	w := cmp.Or(s.worlds[name], s.world())
	o := &observe.Observer{State: w.State, Clients: clients.Set{Progress: request.Progress}}
	w.Config = request.Config
	s.servers[o] = w.Server()
	return o, nil
}

func (s *site) Server(o *observe.Observer) plan.Server {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.servers[o]
}

func (s *site) Hold(ctx context.Context, run *step.Run, work cluster.Work) error {
	if err := run.Do(ctx, s.wait("", "lock")); err != nil {
		return err
	}
	s.mu.Lock()
	waited := s.contested > 0
	s.contested--
	s.mu.Unlock()
	return cmp.Or(work(ctx, waited), s.note("", "unlock"))
}

func (s *site) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.Write(text)
}

// app loads a config file.
func (s *site) app(configText string) *App {
	s.world().Configure(configText)
	cfg := s.world().Config
	return &App{
		Config: cfg, Access: cluster.Access{Flags: genericclioptions.NewConfigFlags(false)}, Backend: s,
		Out: report.New(report.Streams{Out: s, Err: s}, "install", cfg.Run),
	}
}

func (s *site) wait(cluster, name string) step.Step {
	return step.Step{Do: func(context.Context, *step.Run) error { return s.note(cluster, name) }}
}

func (s *site) write(cluster, name string) step.Step {
	write := s.wait(cluster, name)
	write.Done = "the " + name
	return write
}

// rehearsed gives each plan of the job three writes in place of its own: a key, which can be taken back,
// a push, which is the point of no return, and an apply.
func (s *site) rehearsed(j *job) *job {
	cluster, makePlan := j.Config.Context, j.makePlan
	j.makePlan = func(j *job, ctx context.Context) error {
		if err := makePlan(j, ctx); err != nil {
			return err
		}
		empty := j.plan.Empty()
		j.plan.Steps = nil
		if !empty {
			key := s.write(cluster, "key")
			key.Undo = new(s.write(cluster, "undo"))
			j.plan.Steps.Add(step.Repository, key)
			j.plan.Steps.Add(step.Components, s.write(cluster, "push"), step.PointOfNoReturn())
			j.plan.Steps.Add(step.Sync, s.write(cluster, "apply"))
		}
		return nil
	}
	j.finish = func(*job, context.Context, *step.Run) error { return s.note(cluster, "finish") }
	return j
}

// install is App.Install with rehearsed steps.
func (s *site) install(a *App) error {
	if a.Config.Fleet == nil {
		return s.rehearsed(a.installJob()).run(s.Context())
	}
	f := a.fleet()
	for _, j := range f.jobs() {
		s.rehearsed(j)
	}
	return f.install(s.Context())
}

// ends wants an exit code, and phrases in the output.
func (s *site) ends(a *App, err error, code int, phrases ...string) {
	s.Helper()
	got := a.Out.Finish(s.Context(), err)
	missing := func(phrase string) bool { return !strings.Contains(s.out.String(), phrase) }
	if got != code || slices.ContainsFunc(phrases, missing) {
		s.Errorf("want exit code %d and %q, got %d and:\n%s", code, phrases, got, &s.out)
	}
}

// saw wants the events of one cluster.
func (s *site) saw(cluster, want string) {
	s.Helper()
	var names []string
	for _, e := range s.events {
		if e.cluster == cluster {
			names = append(names, e.name)
		}
	}
	if got := strings.Join(names, " "); got != want {
		s.Errorf("cluster %q: want the events %q, got %q", cluster, want, got)
	}
}
