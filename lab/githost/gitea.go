package githost

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	"code.gitea.io/sdk/gitea"
	"golang.org/x/crypto/ssh"

	"github.com/fluxstrap/fluxstrap/lab/loopback"
	"github.com/fluxstrap/fluxstrap/lab/process"
	"github.com/fluxstrap/fluxstrap/lab/tools"
)

// giteaAdmin is the one account in Gitea. Hosts check their own tokens, and then act as this account.
const giteaAdmin = "lab"

// giteaPage is the largest page of a list that Gitea gives.
const giteaPage = 50

// Gitea is one Gitea server. Any number of hosts share it, each with owners of its own.
type Gitea struct {
	program, dir      string
	httpPort, sshPort int
	// token is the administrator's, and hookToken the one by which Gitea knows its own hooks.
	token, hookToken string
	hostKeys         []ssh.PublicKey
	process          *process.Process
	hosts            atomic.Int64
}

// StartGitea runs Gitea with its data and log in dir.
func StartGitea(ctx context.Context, program, dir string) (*Gitea, error) {
	g := &Gitea{program: program, dir: dir, hookToken: rand.Text()}
	if err := g.writeHostKeys(); err != nil {
		return nil, err
	}
	if err := g.configure(); err != nil {
		return nil, err
	}
	if err := g.initialise(ctx); err != nil {
		return nil, err
	}
	prepare := func() (process.Spec, error) {
		return process.Spec{
			Path: program, Args: g.args("web"), Env: g.env(), Log: filepath.Join(dir, "gitea.log"),
		}, g.configure()
	}
	var err error
	g.process, err = process.Serve(ctx, prepare, func(ctx context.Context) error {
		return loopback.Probe(ctx, http.DefaultClient, g.url()+"/api/v1/version")
	})
	if err != nil {
		return nil, err
	}
	return g, nil
}

// Close stops Gitea.
func (g *Gitea) Close() { g.process.Kill() }

func (g *Gitea) url() string { return "http://" + loopback.Addr(g.httpPort) }

func (g *Gitea) configFile() string { return filepath.Join(g.dir, "app.ini") }

func (g *Gitea) args(args ...string) []string {
	return append([]string{"--work-path", g.dir, "--config", g.configFile()}, args...)
}

func (g *Gitea) env() []string {
	// Gitea starts itself again for every SSH session and every hook, and those runs are too short to need a collection.
	return []string{"HOME=" + g.dir, "PATH=" + os.Getenv("PATH"), "GOGC=400"}
}

// call makes requests of Gitea's API. The SDK binds a context to a client, so each call gets its own.
func (g *Gitea) call(ctx context.Context, doing string, requests func(*gitea.Client) error) error {
	client, err := gitea.NewClient(g.url(), gitea.SetToken(g.token), gitea.SetContext(ctx),
		gitea.SetGiteaVersion(tools.GiteaVersion))
	if err == nil {
		err = requests(client)
	}
	if err != nil {
		return fmt.Errorf("%s in Gitea: %w", doing, err)
	}
	return nil
}

// post is for the requests that the SDK lacks, or whose answer it drops.
func (g *Gitea) post(ctx context.Context, path string, body any) (status int, answer string, err error) {
	content, err := json.Marshal(body)
	if err != nil {
		return 0, "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, g.url()+path, bytes.NewReader(content))
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Authorization", "token "+g.token)
	request.Header.Set("X-Gitea-Internal-Auth", "Bearer "+g.hookToken)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	content, err = io.ReadAll(response.Body)
	return response.StatusCode, string(content), errors.Join(err, response.Body.Close())
}

// initialise makes the database and the administrator.
func (g *Gitea) initialise(ctx context.Context) error {
	run := func(args ...string) ([]byte, error) {
		cmd := exec.CommandContext(ctx, g.program, g.args(args...)...)
		cmd.Env = g.env()
		return process.Output(cmd)
	}
	if _, err := run("migrate"); err != nil {
		return err
	}
	out, err := run("admin", "user", "create", "--admin", "--username", giteaAdmin, "--email",
		giteaAdmin+"@"+loopback.Domain,
		"--random-password", "--must-change-password=false", "--access-token", "--access-token-scopes", "all")
	if err != nil {
		return err
	}
	if g.token = string(regexp.MustCompile(`\b[0-9a-f]{40}\b`).Find(out)); g.token == "" {
		return fmt.Errorf("find the token in Gitea's answer: %s", out)
	}
	return nil
}

// writeHostKeys spares Gitea the seconds that it would take to make an RSA key.
func (g *Gitea) writeHostKeys() error {
	_, edKey, edErr := ed25519.GenerateKey(rand.Reader)
	ecKey, ecErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(edErr, ecErr); err != nil {
		return fmt.Errorf("generate host keys: %w", err)
	}
	for _, key := range []crypto.Signer{edKey, ecKey} {
		public, publicErr := ssh.NewPublicKey(key.Public())
		private, privateErr := ssh.MarshalPrivateKey(key, "")
		if err := errors.Join(publicErr, privateErr); err != nil {
			return fmt.Errorf("encode a host key: %w", err)
		}
		if err := os.WriteFile(filepath.Join(g.dir, public.Type()), pem.EncodeToMemory(private), 0o600); err != nil {
			return fmt.Errorf("write a host key: %w", err)
		}
		g.hostKeys = append(g.hostKeys, public)
	}
	return nil
}

// configure writes Gitea's settings, with new ports.
func (g *Gitea) configure() error {
	ports, err := loopback.FreePorts(2)
	if err != nil {
		return err
	}
	g.httpPort, g.sshPort = ports[0], ports[1]
	account, err := user.Current()
	if err != nil {
		return fmt.Errorf("find the user to run Gitea as: %w", err)
	}
	var keyFiles []string
	for _, key := range g.hostKeys {
		keyFiles = append(keyFiles, filepath.Join(g.dir, key.Type()))
	}
	config := fmt.Sprintf(giteaConfig, account.Username, os.Geteuid() == 0, g.dir, loopback.IP, g.httpPort, g.sshPort,
		strings.Join(keyFiles, ","), g.hookToken)
	if err := os.WriteFile(g.configFile(), []byte(config), 0o600); err != nil {
		return fmt.Errorf("write Gitea's settings: %w", err)
	}
	return nil
}

const giteaConfig = `RUN_USER = %[1]s
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = %[2]t
WORK_PATH = %[3]s

[server]
DOMAIN = %[4]s
HTTP_ADDR = %[4]s
HTTP_PORT = %[5]d
ROOT_URL = http://%[4]s:%[5]d/
LOCAL_ROOT_URL = http://%[4]s:%[5]d/
OFFLINE_MODE = true
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = %[4]s
SSH_PORT = %[6]d
SSH_LISTEN_PORT = %[6]d
SSH_SERVER_HOST_KEYS = %[7]s
MINIMUM_KEY_SIZE_CHECK = false

[database]
DB_TYPE = sqlite3
PATH = %[3]s/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000

[repository]
ROOT = %[3]s/repositories

[git.config]
core.fsync = none
receive.autogc = false

[security]
INSTALL_LOCK = true
INTERNAL_TOKEN = %[8]s

; With a proxy for every host, Gitea refuses a delivery to any but loopback before it looks the name up.
[webhook]
ALLOWED_HOST_LIST = loopback
PROXY_URL = http://%[4]s:%[5]d
PROXY_HOSTS = **

[oauth2]
ENABLED = false

[actions]
ENABLED = false

[indexer]
ISSUE_INDEXER_TYPE = db

[queue]
TYPE = channel

[cron.update_checker]
ENABLED = false

[log]
LEVEL = Warn
logger.router.MODE =
`
