package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/desire"
	"github.com/fluxstrap/fluxstrap/internal/fixture"
	"github.com/fluxstrap/fluxstrap/internal/manifests/render"
)

func TestAutoChoosesWhatIsNeededAndFits(t *testing.T) {
	automation := fixture.Manifest("image.toolkit.fluxcd.io/v1", "ImageUpdateAutomation", "flux-system/images",
		"spec: {sourceRef: {name: flux-system}}")
	for want, change := range map[string]func(*world){
		"standard (source, kustomize, helm, notification)":             func(*world) {},
		"standard (source, kustomize, helm, notification), size small": func(w *world) { w.Node("300m", "1Gi") },
		"minimal (source, kustomize), size small":                      func(w *world) { w.Node("60m", "1Gi") },
		"full (source, kustomize, helm, notification, image-automation, image-reflector)": func(w *world) {
			w.Commit(files{fixture.Path + "/images.yaml": automation})
		},
	} {
		w := fixture.New(t)
		change(w)
		p := w.Plan()
		if p.Choice.String() != want || p.Credential.Register.ReadOnly == strings.HasPrefix(want, "full") {
			t.Errorf("got %s with a read-only key: %t; want %s", p.Choice, p.Credential.Register.ReadOnly, want)
		}
	}
}

func TestThePatchedSourceDecidesTheBranch(t *testing.T) {
	w := fixture.New(t)
	w.Install(minimal)
	w.Commit(fixture.Patched("GitRepository", "/spec/ref/branch", `"dev"`))
	w.Delete(root)
	w.Delete(source)
	if other := w.Plan().OtherBranch(&w.State.Target); other != "dev" {
		t.Fatalf("on main, the other branch is %q", other)
	}
	w.State.Target.FirstBranch, w.State.Target.Branch = "main", "dev"
	if p := w.Plan(); p.OtherBranch(&w.State.Target) != "" || p.Commits() {
		t.Errorf("on dev, gotk-sync.yaml must stay as it is:\n%s", changes(p))
	}
}

func TestASourceThatDisagreesWithItsSecretIsCorrected(t *testing.T) {
	w := fixture.New(t)
	w.Install(minimal + "auth: token")
	w.Apply(fixture.Secret("flux-system", "githubAppID", "1", "githubAppPrivateKey", "key"))
	p := w.Plan()
	written := string(p.Commit.Edits[fixture.Folder+render.SyncFile])
	if !strings.Contains(written, "provider: github") || strings.Contains(changes(p), "Secret/") {
		t.Errorf("the plan must change Git, and keep the Secret:\n%s", changes(p))
	}
}

func TestAWebhooksChangeIsNoDrift(t *testing.T) {
	w := fixture.New(t)
	w.Install(minimal)
	w.Patch("NetworkPolicy/flux-system/allow-egress", "", "metadata: {labels: {app.kubernetes.io/version: rewritten}}")
	if w.Plan().Empty() {
		t.Fatal("a label that differs from Git must be corrected")
	}
	w.Mutate = func(o *unstructured.Unstructured) *unstructured.Unstructured {
		return must(w.Object(t.Context(), o.GroupVersionKind(), o.GetNamespace(), o.GetName()))(t)
	}
	if p := w.Plan(); !p.Empty() {
		t.Errorf("no apply can correct it, so the plan must be empty:\n%s", changes(p))
	}
}

func TestInstallingFromADescriptionChangesNothing(t *testing.T) {
	for _, text := range []string{
		minimal, "profile: full\nsize: small\nlogLevel: debug\ninterval: 2m\nlockdown: true\nnetworkPolicy: false",
		"components: [source-controller, kustomize-controller, helm-controller]\nsparseCheckout: [clusters]\nplatform: fargate",
	} {
		w := fixture.New(t)
		w.Install(text)
		described := must(must(desire.Describe(w.Config, w.State))(t).Marshal())(t)
		w.Configure(string(described))
		if p := w.Plan(); !p.Empty() {
			t.Errorf("%s\nwould change:\n%s", described, changes(p))
		}
	}
}

func TestOffersAndImages(t *testing.T) {
	w := fixture.New(t)
	w.Node("500m", "1Gi")
	w.Commit(files{fixture.Path + "/web.yaml": fixture.HelmRelease("web")})
	w.Configure("profile: full\nregistry: mirror.example.com/flux")
	sketch, pods, err := desire.Sketch(t.Context(), w.Config, w.State, w.Server().Sources, false)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, o := range pods.Offers(sketch.Tree.Needs()) {
		if o.Size != config.Large {
			got = append(got, fmt.Sprint(o.Profile, " ", o.MilliCPU, " ", o.Room.Verdict, o.Lacks))
		}
	}
	want := []string{
		"minimal 50 yes[helm-controller]", "minimal 200 yes[helm-controller]",
		"standard 100 yes[]", "standard 400 yes[]", "full 150 yes[]", "full 600 no[]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	images := must(desire.ImagesOf(&sketch, pods))(t)
	if len(images) != 6 || !strings.HasPrefix(images[0].Name, "mirror.") ||
		strings.HasPrefix(images[0].Upstream, "mirror.") {
		t.Errorf("got %v", images)
	}
}

func TestALargePathShowsProgressAndIsBuiltOnce(t *testing.T) {
	w := fixture.New(t)
	w.Configure(minimal)
	w.Plan()
	if w.Progress != nil {
		t.Errorf("a small repository shows %q", w.Progress)
	}
	many := files{}
	for i := range 600 {
		many[fmt.Sprintf("%s/%d.yaml", fixture.Path, i)] = fixture.ConfigMap(fmt.Sprint("app-", i))
	}
	w.Commit(many)
	w.Plan()
	shown := strings.Join(w.Progress, "\n")
	if strings.Count(shown, "building") != 1 || !strings.Contains(shown, "601 objects with dry runs (500 done)") {
		t.Errorf("want one build and the count of dry runs, got:\n%s", shown)
	}
}

func TestTheProbeOfAnotherRunIsLeftToFlux(t *testing.T) {
	w := fixture.New(t)
	w.Install(minimal)
	const name, list = "fluxstrap-probe-0123abcd", fixture.Folder + "kustomization.yaml"
	w.Commit(files{
		fixture.Folder + name + ".yaml": string(render.Probe(name, "flux-system", "nonce", time.Now())),
		list:                            w.File(list) + "- " + name + ".yaml\n",
	})
	if p := w.Plan(); !p.Empty() || p.Tree.Root.Err != nil {
		t.Errorf("the plan must be empty, and the path must build (%v):\n%s", p.Tree.Root.Err, changes(p))
	}
}
