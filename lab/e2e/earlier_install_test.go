package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/fluxcd/pkg/ssa/utils"
	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fluxstrap/fluxstrap/lab/githost"
)

const earlierInstall = "testdata/install-a952fa9"

func TestAnInstallThatAnEarlierVersionMade(t *testing.T) {
	w := newWorld(t)
	variables := w.recreateEarlierInstall()
	config := w.write("config.yaml", w.earlierFile("config.yaml", nil))
	uids := w.uidsOf(workload("app"), secret("sops-age"), secret("database"))
	const pause = `{"metadata":{"annotations":{"fluxstrap/paused":"true"}},"spec":{"suspend":true}}`

	w.try("the plan is empty, with and without the config", func(w *world) {
		w.run("install", "--dry-run", "--exit-code").ok()
		w.run("install", "-f", config, "--dry-run", "--exit-code").ok()
		w.with(variables...).run("install", "-f", config, "--dry-run", "--exit-code").ok()
	})
	w.step("install resumes the root Kustomization that a killed run left suspended", func(w *world) {
		w.patchAs("fluxstrap", kustomization(fluxNS), pause)
		w.run("install", "--verify=false").ok()
		w.expect(!w.rootIsSuspended(), "the root Kustomization to be resumed")
		w.expect(!strings.Contains(w.field(kustomization(fluxNS), "metadata.annotations"), "fluxstrap/"), "no marker")
	})
	w.try("install does not resume it if a person has resumed and suspended it since then", func(w *world) {
		w.patchAs("fluxstrap", kustomization(fluxNS), pause)
		w.patchAs("flux", kustomization(fluxNS), `{"spec":{"suspend":null}}`)
		w.patchAs("flux", kustomization(fluxNS), `{"spec":{"suspend":true}}`)
		defer w.patch(kustomization(fluxNS),
			`{"metadata":{"annotations":{"fluxstrap/paused":null}},"spec":{"suspend":null}}`)
		w.run("install", "--verify=false").refused("sync.suspended")
	})
	w.step("install removes the key that a killed rotation was replacing", func(w *world) {
		current := w.keys()[0]
		w.markAnotherKeyAsRetiring()
		w.run("install", "--verify=false").ok()
		w.expect(len(w.keys()) == 1 && w.keys()[0].Key == current.Key, "only the current key, but saw %v", w.keys())
		w.expect(w.field(secret(fluxNS), "metadata.annotations") == "", "no annotation on the Secret")
	})
	w.step("rotate replaces the key", func(w *world) {
		old := w.keys()[0]
		w.run("rotate", "--verify=false").ok()
		w.expect(len(w.keys()) == 1 && w.keys()[0].Key != old.Key, "only a new key, but saw %v", w.keys())
		w.syncs()
	})
	w.step("uninstall removes ealready has this key of that version, and no workload", func(w *world) {
		// Only its title shows that this key belongs to the cluster. A run was killed before it wrote the Secret.
		w.addDeployKey(w.earlierKeyTitle())
		w.markAnotherKeyAsRetiring()
		w.run("uninstall", "--yes").ok()
		w.expect(len(w.keys()) == 0, "no key, but saw %v", w.keys())
		w.expect(w.get(secret(fluxNS)) == nil && len(w.pods(fluxNS)) == 0, "no Git Secret and no controller")
		w.expectIntact(uids)
	})
}

// earlierFile reads a file of the fixture, and replaces its placeholders.
func (w *world) earlierFile(name string, values map[string]string) string {
	w.Helper()
	content := must(os.ReadFile(filepath.Join(earlierInstall, name)))(w)
	return os.Expand(string(content), func(placeholder string) string {
		w.expect(values[placeholder] != "", "a value for %s in %s", placeholder, name)
		return values[placeholder]
	})
}

func (w *world) earlierKeyTitle() string {
	w.Helper()
	values := map[string]string{"CLUSTER_UID": w.uid(namespace("kube-system"))}
	return strings.TrimSpace(w.earlierFile("key-title.txt", values))
}

// addDeployKey registers a new read-only key of the default kind, which is ECDSA P-384.
func (w *world) addDeployKey(title string) (private string, public ssh.PublicKey) {
	w.Helper()
	key := must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))(w)
	public = must(ssh.NewPublicKey(&key.PublicKey))(w)
	deployKey := githost.Key{Title: title, Key: string(ssh.MarshalAuthorizedKey(public)), ReadOnly: true}
	must(w.repo.AddKey(w.Context(), deployKey))(w)
	return string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(key, ""))(w))), public
}

// markAnotherKeyAsRetiring leaves what a rotation left if it was killed after it wrote the new key to the Secret.
// The old key has the title that the flux CLI gives, so only the annotation shows that it belongs to the cluster.
func (w *world) markAnotherKeyAsRetiring() {
	w.Helper()
	_, old := w.addDeployKey("flux-system-main-flux-system-./" + path)
	w.patchAs("fluxstrap", secret(fluxNS),
		fmt.Sprintf(`{"metadata":{"annotations":{"fluxstrap/retiring":%q}}}`, ssh.FingerprintSHA256(old)))
}

// recreateEarlierInstall sets up Git, the Git host and the cluster from the fixture, without running fluxstrap.
// It returns the environment variables that the config of the fixture reads.
func (w *world) recreateEarlierInstall() (variables []string) {
	w.Helper()
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	private, public := w.addDeployKey(w.earlierKeyTitle())
	ageKey := must(age.GenerateX25519Identity())(w)
	const password = "database-password"
	values := map[string]string{
		"REPOSITORY_URL":     w.repo.SSHURL(),
		"PRIVATE_KEY_BASE64": encode(private),
		"PUBLIC_KEY_BASE64":  encode(string(ssh.MarshalAuthorizedKey(public))),
		"KNOWN_HOSTS_BASE64": encode(w.host.KnownHosts()),
		"AGE_RECIPIENT":      ageKey.Recipient().String(),
		"AGE_KEY_BASE64":     encode(ageKey.String() + "\n"),
		"DB_PASSWORD_BASE64": encode(password),
	}

	export := w.exec(w.command(shared.Tools.Flux, "install", "--export", twoControllers), nil).ok()
	inGit := files{folder + "gotk-components.yaml": export.stdout}
	for _, entry := range must(os.ReadDir(filepath.Join(earlierInstall, "flux-system")))(w) {
		inGit[folder+entry.Name()] = w.earlierFile("flux-system/"+entry.Name(), values)
	}
	w.commit(inGit)

	w.check(w.cluster.Client.Create(w.Context(), namespace(fluxNS).object(), client.FieldOwner("kubectl-fluxstrap")))
	w.createWithFieldManagers(w.earlierFile("objects.yaml", values))
	w.applyFluxFolder(inGit)
	w.sync()
	return []string{"SOPS_AGE_KEY=" + ageKey.String(), "DB_PASSWORD=" + password, "REGION=eu"}
}

// createWithFieldManagers creates objects, and gives them the managedFields that their manifests contain.
func (w *world) createWithFieldManagers(manifests string) {
	w.Helper()
	for _, object := range must(utils.ReadObjects(strings.NewReader(manifests)))(w) {
		managers := object.GetManagedFields()
		w.check(w.cluster.Client.Create(w.Context(), object))
		// The API server accepts managedFields only in a request that changes nothing else.
		object.SetManagedFields(managers)
		w.check(w.cluster.Client.Update(w.Context(), object))
		stored := object.GetManagedFields()
		w.expect(len(stored) == 1 && stored[0].Manager == managers[0].Manager, "%v, but saw %v", managers, stored)
	}
}

// applyFluxFolder builds the folder of Flux, and applies it with the field manager that the earlier version used.
func (w *world) applyFluxFolder(content files) {
	w.Helper()
	for name, text := range content {
		w.write("clone/"+name, text)
	}
	built := w.exec(w.command(shared.Tools.Kubectl, "kustomize", "clone/"+folder), nil).ok().stdout
	for _, object := range must(utils.ReadObjects(strings.NewReader(built)))(w) {
		// The kind of a new CRD is not served at once.
		w.await(object.GetKind()+" "+object.GetName()+" to be applied", func() bool {
			configuration := client.ApplyConfigurationFromUnstructured(object)
			return w.cluster.Client.Apply(w.Context(), configuration, client.FieldOwner("kubectl-fluxstrap")) == nil
		})
	}
}
