package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"golang.org/x/crypto/ssh"

	"github.com/fluxstrap/fluxstrap/lab/cluster"
	"github.com/fluxstrap/fluxstrap/lab/githost"
)

// control is no secret. It goes in where secrets must not, and the audit has to find it in each sink.
const control = "planted-control-value"

const leakConfig = `
components: [source-controller, kustomize-controller, notification-controller]
controllers: {notification-controller: {args: [--default-service-account=` + control + `]}}
sops: {}
secrets: [{name: vars, fromVariables: {password: DB_PASSWORD}}]
webhook: {url: "https://flux.example.com"}
commitStatus: {tokenVariable: STATUS_TOKEN}
alerts: {type: generic, addressVariable: ALERT_ADDRESS}
proxy: {url: "http://flux@proxy.example.com:3128", passwordVariable: PROXY_PASSWORD}
`

// leakStory is a workstation whose every run is audited, and takes the next of the output forms.
type leakStory struct {
	*audit
	// keys holds the user's key files, away from the folders that are searched.
	keys, scratch string
	verbose       bool
	runs          int
	recipient     *age.X25519Recipient
}

// TestNoSecretLeaks runs each command in one output form. With LAB_LONG=1 it runs each in every form, with and without --verbose.
func TestNoSecretLeaks(t *testing.T) {
	t.Parallel()
	for i := range scaled(1, 6) {
		t.Run(fmt.Sprint("pass ", i+1), func(t *testing.T) {
			s := &leakStory{audit: &audit{secrets: map[string]planted{}}, keys: t.TempDir(), scratch: t.TempDir(), verbose: i < 3, runs: i}
			w := startWorld(t, cluster.Options{})
			defer s.reportLeaks(t)
			w.host.Intercept(s.overhear)
			s.tell(s.plantAll(w))

			seen := map[sink]bool{}
			s.mu.Lock()
			for _, writing := range s.holding(control) {
				seen[writing.sink] = true
			}
			s.mu.Unlock()
			for _, to := range []sink{toStdout, toStderr, toSummary, toAPI, toGit, toFile, toScratch} {
				w.expect(seen[to], "the audit to find the control in %s", to)
			}
		})
	}
}

// password plants a secret that no pattern knows, and that a URL has to escape.
func (s *leakStory) password(name string, belongs ...sink) string {
	return s.plant(name, "p@/"+rand.Text(), belongs...)
}

func (s *leakStory) keyFile(w *world, name, content string) string {
	file := filepath.Join(s.keys, name)
	w.check(os.WriteFile(file, []byte(content), 0o600))
	return file
}

func (s *leakStory) plantAll(w *world) *world {
	_, signing, err := ed25519.GenerateKey(nil)
	w.check(err)
	passphrase := s.password("the SSH signing passphrase")
	signingKey := s.plant("the SSH signing key", string(pem.EncodeToMemory(must(ssh.MarshalPrivateKeyWithPassphrase(signing, "", []byte(passphrase)))(w))))
	ageKey := must(age.GenerateX25519Identity())(w)
	s.recipient = ageKey.Recipient()

	// What the user keeps in Git in clear may go back there, and into the folder that it is built in.
	theirs := func(name string) string { return s.password(name, toGit, toScratch) }
	w.commit(files{
		path + "/sealed.yaml": w.encrypted(secret("sealed"), s.password("a value under SOPS"), ageKey.Recipient()),
		path + "/kustomization.yaml": fmt.Sprintf("secretGenerator:\n- {name: generated, namespace: default, literals: [a=%s]}\nresources:\n- sealed.yaml\n",
			theirs("a literal of secretGenerator")),
		folder + "gotk-sync.yaml": manifest(secret("plain"), "stringData: {a: "+theirs("a plain Secret")+"}") +
			"---\n{apiVersion: v1, kind: Secret, metadata: {name: flow, namespace: default}, stringData: {a: " + theirs("a plain Secret in braces") + "}}\n",
	})
	w.write("config.yaml", leakConfig)
	s.plant("the GitHub token", w.host.Token)
	return w.with(
		"TMPDIR="+s.scratch, "FLUXSTRAP_CONFIG=config.yaml", "FLUXSTRAP_COMMIT_MESSAGE="+control,
		"GITHUB_ACTIONS=true", "GITHUB_STEP_SUMMARY="+filepath.Join(s.keys, "summary.md"), "GITHUB_OUTPUT="+filepath.Join(w.home, "outputs"),
		"FLUXSTRAP_MANIFESTS="+withLogin(w.host.ReleasesURL, s.plant("the mirror's password", rand.Text())),
		"FLUXSTRAP_IMAGE_PULL_SECRET="+control, "FLUXSTRAP_REGISTRY_CREDS=robot:"+s.password("the registry's password"),
		"FLUXSTRAP_SSH_SIGNING_KEY_FILE="+s.keyFile(w, "signing", signingKey), "FLUXSTRAP_SSH_SIGNING_PASSWORD="+passphrase,
		"SOPS_AGE_KEY="+s.plant("the age key", ageKey.String()), "DB_PASSWORD="+s.password("a value of secrets"),
		"STATUS_TOKEN="+s.password("the commit status token"), "PROXY_PASSWORD="+s.password("the proxy's password"),
		"ALERT_ADDRESS=https://chat.example.com/"+s.plant("the alerts' address", alertPath),
	)
}

const alertPath = "hooks/planted-alert-path"

func withLogin(address, password string) string {
	return strings.Replace(address, "://", "://me:"+password+"@", 1)
}

// gpg plants a locked OpenPGP key, and returns the variables that sign with it in place of the SSH key.
func (s *leakStory) gpg(w *world) []string {
	entity := must(openpgp.NewEntity("Fleet", "", "fleet@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))(w)
	passphrase := s.password("the OpenPGP passphrase")
	w.check(entity.EncryptPrivateKeys([]byte(passphrase), nil))
	var ring strings.Builder
	w.check(entity.SerializePrivateWithoutSigning(&ring, nil))
	s.plant("the OpenPGP key", ring.String())
	return []string{"FLUXSTRAP_SSH_SIGNING_KEY_FILE=", "FLUXSTRAP_GPG_KEY_RING=" + s.keyFile(w, "ring", ring.String()), "FLUXSTRAP_GPG_PASSPHRASE=" + passphrase}
}

// run runs a command in the next output form, and gives the audit all that it wrote.
func (s *leakStory) run(w *world, args ...string) *result {
	w.Helper()
	args = append(args, "-o", []string{"text", "json", "junit"}[s.runs%3])
	if s.runs++; s.verbose && args[0] != "version" {
		args = append(args, "--verbose")
	}
	stop := s.sample(s.scratch)
	r := w.text(args...)
	stop()

	about := strings.Join(args, " ")
	summary, _ := os.ReadFile(filepath.Join(s.keys, "summary.md")) // not every command writes one
	s.saw(toSummary, about, summary)
	s.saw(toStdout, about, []byte(r.stdout))
	s.saw(toStderr, about, []byte(r.stderr))
	s.readAll(toFile, w.home)
	w.expect(len(must(os.ReadDir(s.scratch))(w)) == 0, "%s to leave no temporary file", about)
	return r
}

func (s *leakStory) tell(w *world) {
	inURL := "--repo=" + withLogin(w.repo.HTTPSURL(), s.plant("a password in the repository's URL", rand.Text()))

	w.step("mistakes", func(w *world) {
		w = w.with("KUBECONFIG=none")
		s.run(w, "version").ok()
		s.run(w, "install", "--profile", control, "--registry-creds", s.password("a flag's value"), "--token-file", s.keys).exits(2)
		s.run(w, "install", "-f", s.keyFile(w, "pasted.yaml", fmt.Sprintf("token: %[1]s\nalerts: {type: slack, addressVariable: %[1]s}\nproxy: {url: 'http://me:%[1]s@h'}\nrepo: https://me:%[1]s@h/a/b", s.password("a secret in a config")))).exits(2)
		s.run(w.with("FLUXSTRAP_SSH_SIGNING_PASSWORD="+s.password("a wrong passphrase")), "verify").exits(2)
		s.run(w.with("FLUXSTRAP_SSH_SIGNING_KEY_FILE="+string(must(os.ReadFile(filepath.Join(s.keys, "signing")))(w))), "verify").exits(2)
		w = w.with("FLUXSTRAP_SSH_SIGNING_KEY_FILE=")
		s.run(w.with("GITHUB_TOKEN="+s.password("a wrong token")), "preflight", inURL, "--path", path).exits(3)
		s.run(w, "images", "--version", "v2.8.99").says("404")
		s.run(w, "images", "--manifests", withLogin(w.host.ReleasesURL, s.password("a mirror's password that is not escaped"))).says("manifests")
	})
	w.step("other hosts", func(w *world) {
		w = w.with("GITHUB_TOKEN=", "KUBECONFIG=none", "FLUXSTRAP_CONFIG=", "FLUXSTRAP_PATH="+path)
		s.run(w.with("GITEA_TOKEN="+s.password("Gitea's token")), "preflight", "--provider", "gitea", inURL).exits(3).says("token.valid")
		s.run(w.with("GITLAB_TOKEN="+s.password("GitLab's token")), "preflight", "--provider", "gitlab", inURL).exits(3)
		s.run(w, "preflight", "--url", w.repo.HTTPSURL(), "--password", s.password("a value of --password")).exits(3)
		s.run(w.with("GIT_PASSWORD="+s.password("a Git server's password")), "preflight", "--url", w.repo.HTTPSURL()).exits(3).says("token.valid")
		s.run(w, "preflight", "--url", withLogin(w.repo.HTTPSURL(), s.password("a password in --url"))).exits(2)
	})
	w.step("an App proposes the install, which goes ahead after the merge", func(w *world) {
		asApp, app := w.asApp(githost.AppOptions{Contents: githost.Write, PullRequests: githost.Write, Webhooks: githost.Write})
		s.plant("the App's key", app.Key)
		s.run(asApp.with("KUBECONFIG=none", "FLUXSTRAP_APP_PRIVATE_KEY=", "FLUXSTRAP_APP_PRIVATE_KEY_FILE="+app.Key), "preflight", inURL).exits(2)
		asApp = asApp.with("FLUXSTRAP_AUTH=github-app", "FLUXSTRAP_PULL_REQUEST=true", "FLUXSTRAP_PATH="+path)
		if r := s.run(asApp, "install", inURL, "--dry-run").ok(); !slices.Contains(r.args, "junit") { // which holds no plan
			r.says("kustomization.yaml")
		}
		s.run(asApp, "install", inURL).exits(5)
		w.merge(1, githost.MergeCommit)
		s.run(asApp, "install", inURL).ok()
		for _, token := range app.Tokens() {
			s.plant("a token of the App", token)
		}
		s.plant("the webhook's secret", w.secretValue(secret("fluxstrap-webhook"), "token"))
		_, hookPath, _ := strings.Cut(w.repo.Hooks()[0].Config.URL, "/hook/")
		s.plant("the webhook's path", hookPath)
	})
	w.step("the other credentials and commands", func(w *world) {
		w = w.with(s.gpg(w)...)
		s.run(w, "install", "--auth", "deploy-key", "--verify=false").ok()
		s.plant("the deploy key", w.secretValue(secret(fluxNS+"-git"), "identity"))
		own, _ := (&world{TB: w, home: s.keys}).sshKey("own")
		s.plant("the user's SSH key", string(must(os.ReadFile(own))(w)))
		s.run(w, "rotate", "--private-key-file", own, "--verify=false").ok()
		wrong := w.with("FLUXSTRAP_PRIVATE_KEY_PASSPHRASE=" + s.password("the SSH key's wrong passphrase"))
		s.run(wrong, "rotate", "--private-key-file", s.keyFile(w, "broken", "no key")).exits(2)

		token := s.plant("the cluster's token", w.host.NewToken(githost.Grant{Kind: githost.FineGrained, Contents: githost.Read}))
		s.run(w.with("FLUXSTRAP_CLUSTER_TOKEN="+token), "install", "--auth", "token", scaled("--dry-run", "--verify")).ok()
		s.run(w, "verify", "--probe", scaled("passive", "commit")).ok()
		s.run(w, "profiles").ok()
		s.run(w, "init", "described.yaml", inURL).ok()
	})
	w.step("objects are named after a value under SOPS", s.namedAfterASecret)
	w.step("the cluster quotes a secret", func(w *world) {
		w.commit(files{path + "/labelled.yaml": strings.Replace(configMap("a"), "name: a", "name: a, labels: {a: '${password}'}", 1)})
		w.edit(path+"/kustomization.yaml", "resources:\n", "patches:\n- target: {kind: Kustomization}\n  patch: '["+
			set("/spec/postBuild", `{"substituteFrom": [{"kind": "Secret", "name": "vars"}]}`)+"]'\nresources:\n- labelled.yaml\n")
		s.run(w, "preflight").exits(3).says("labelled.yaml")
	})
	w.step("a controller logs secrets, and crashes", func(w *world) {
		log := fmt.Sprintf(`{"error":"Post \"https://chat.example.com/%s\": EOF"}`+"\n1\n2\n3\n4\n"+`{"error":"bad token\n%s"}`+"\n", alertPath, w.host.Token)
		w.cluster.ScriptPods("notification-controller", cluster.Crash(log))
		w.await("the crash", func() bool { return w.deployment("notification-controller").Status.AvailableReplicas == 0 })
		s.run(w, "doctor", "--bundle", "bundle.tar.gz").exits(4).says("bad token")
		w.expect(len(s.holding(`***": EOF`)) > 0, "the audit to have read the log in the bundle")
	})
	w.step("uninstall", func(w *world) {
		s.run(w, "uninstall", "--remove-files", "--yes").ok()
	})
}

func (s *leakStory) namedAfterASecret(w *world) {
	// The first label is too short to be recognised without the manifest that cuts it off.
	first := s.plant("the first label of the domain", "zq9x7jv")
	domain := first + "." + s.plant("the second label of the domain", "d"+strings.ToLower(rand.Text())) + ".test"
	service := func(name string) string {
		return manifest(ref{"v1", "Service", "default", "'" + name + "'"}, "spec: {ports: [{port: 80}]}")
	}
	const substitutes = "postBuild: {substituteFrom: [{kind: Secret, name: domain}]}"
	w.commit(files{
		"sites/page/page.yaml": configMap("'site.${value}'"), "sites/page/other.yaml": configMap("other"),
		"sites/whole/service.yaml": service("${value}"), "sites/changed/service.yaml": service("${value/./-}-tls"),
		"sites/cut/service.yaml": service("${value%%.*}.tls"),
		path + "/domain.yaml":    w.encrypted(ref{"v1", "Secret", fluxNS, "domain"}, domain, s.recipient),
		path + "/sites.yaml": child("page", "sites/page", substitutes) + child("whole", "sites/whole", substitutes) +
			child("changed", "sites/changed", substitutes) + child("cut", "sites/cut", substitutes),
	})
	w.edit(path+"/kustomization.yaml", "resources:\n", "resources:\n- domain.yaml\n- sites.yaml\n")

	// Flux decrypts the Secret only during this run.
	s.run(w, "install", "--verify=false", "--all").exits(4).says("Service/default/***")
	w.awaitReady(kustomization("page"), "True")
	w.await("the last of the Kustomizations", func() bool { return strings.Count(w.text("doctor").stdout, "Service/default/") >= 3 })
	for range 3 { // once in each output form
		s.run(w, "doctor", "--all", "--bundle", "sites.tar.gz").exits(4).
			says("correct Service default/*** in", "Service/default/***-tls", "Service/default/***.tls")
	}
	s.run(w, "verify", "--probe", "branch", "--all").exits(4).says("correct Service default/***")

	w.write("pruning.yaml", leakConfig+"sync: {ignore: [/sites/page/page.yaml]}\n")
	s.run(w, "install", "-f", "pruning.yaml", "--allow", "plan.deletes", "--pull-request").exits(5).
		says("ConfigMap/default/site.***")
	inRequest := func(w writing) bool { return w.sink == toAPI }
	w.expect(slices.ContainsFunc(s.holding("site.***"), inRequest), "the pull request to name the masked object")
}
