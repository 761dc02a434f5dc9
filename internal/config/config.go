// Package config turns a file, FLUXSTRAP_* environment variables and flags into one validated Config.
//
// Each option is one struct field. Its tags give the flag (and so the variable),
// the key in the file, and the help. `yaml:"-"` keeps an option out of files:
// a file may come from someone else, and must not run a program or read a secret.
// An option that was not given keeps its zero value, which means "as installed" unless Authoritative is set.
package config

import (
	"time"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

// Config is everything that a command was told.
type Config struct {
	Target     `yaml:",inline"`
	Host       `yaml:",inline"`
	App        `yaml:",inline"`
	Sizing     `yaml:",inline"`
	Release    `yaml:",inline"`
	Backup     `yaml:",inline"`
	Components `yaml:",inline"`
	Sync       `yaml:",inline"`
	Credential `yaml:",inline"`
	Key        `yaml:",inline"`
	Creation   `yaml:",inline"`
	Commit     `yaml:",inline"`
	Review     `yaml:",inline"`
	Proof      `yaml:",inline"`
	Notifying  `yaml:",inline"`
	Rotation   `yaml:",inline"`
	Checks     `yaml:",inline"`
	Run        `yaml:",inline"`
	Defaults   `yaml:",inline"`
	Operator   `yaml:",inline"`
	Features   `yaml:",inline"`

	// Source is the parsed repository; zero if none was named. SourceNamed says that it is not from the file.
	Source      Repo `yaml:"-"`
	SourceNamed bool `yaml:"-"`
	// Fleet holds the chosen clusters of a file that lists some, in the order of their waves.
	Fleet []Cluster `yaml:"-"`
	// Patience limits a wait for a person; zero for no limit.
	Patience time.Duration `yaml:"-"`
	// File is the config file that was read, and Found says that nobody named it.
	File  string `yaml:"-"`
	Found bool   `yaml:"-"`
	// HasFeatures says that the file decides the Features. An empty one, as a failed download leaves, turns nothing off.
	HasFeatures bool `yaml:"-"`
	// Warnings are about how an option was given, not about its value.
	Warnings []string `yaml:"-"`

	origins map[string]origin
	// address is kept while the provider is unknown, because the provider decides how it is parsed.
	address *address
}

// Target says which cluster follows which part of which repository.
type Target struct {
	Repo         string   `flag:"repo" yaml:"repo" help:"Git repository, as owner/name or a URL (default: the one that the cluster syncs from, else the origin of the current folder)"`
	URL          string   `flag:"url" yaml:"url" help:"HTTPS or SSH URL of a repository on any Git server, instead of --repo"`
	Owner        string   `flag:"owner" yaml:"-" help:"user or organisation that owns the repository; with --repository, the same as --repo"`
	Repository   string   `flag:"repository" yaml:"-" help:"repository name; see --owner"`
	Branch       string   `flag:"branch" yaml:"branch" help:"Git branch (default: the repository's default branch)"`
	Path         string   `flag:"path" yaml:"path" help:"folder in the repository that the cluster applies, such as clusters/staging"`
	Context      string   `flag:"context" yaml:"context" help:"kubeconfig context of the cluster"`
	Namespace    string   `flag:"namespace" short:"n" yaml:"namespace" help:"namespace that Flux runs in (default flux-system)"`
	ClusterNames []string `flag:"cluster-name" yaml:"-" help:"run only on these clusters of the config file's list (default: all)"`
}

// Host says how to reach the Git host.
type Host struct {
	Provider    Provider `flag:"provider" yaml:"provider" choices:"providers" help:"kind of Git host; git means no API (default: found from the host, else github; git with --url)"`
	Hostname    string   `flag:"hostname" yaml:"hostname" help:"HTTPS host of a self-managed Git host (default: the provider's public host)"`
	SSHHostname string   `flag:"ssh-hostname" yaml:"sshHostname" help:"SSH host[:port], if it differs from the HTTPS host"`
	CAFile      string   `flag:"ca-file" yaml:"caFile" help:"PEM file with the CA of the Git host or release mirror"`
	TokenFile   string   `flag:"token-file" yaml:"-" help:"file that contains your token (default: GITHUB_TOKEN, GITLAB_TOKEN, GITEA_TOKEN or GIT_PASSWORD, by provider)"`
	Username    string   `flag:"username" short:"u" yaml:"username" help:"user name to send with your token, for a Git server that checks it"`

	Password          secret.Value `flag:"password" short:"p" yaml:"-" help:"with --url: your password or token; over SSH, the passphrase of --private-key-file"`
	WithBearerToken   bool         `flag:"with-bearer-token" yaml:"-" help:"with --url: send and store the token as a bearer token; implies --auth token"`
	AllowInsecureHTTP bool         `flag:"allow-insecure-http" yaml:"-" help:"allow an http:// address in --url, which sends your token unencrypted"`
}

// App names a GitHub App. Given its key, fluxstrap acts as the App and needs no token.
type App struct {
	AppID             int          `flag:"app-id" yaml:"appID" help:"ID of a GitHub App"`
	AppInstallationID int          `flag:"app-installation-id" yaml:"appInstallationID" help:"installation ID of the GitHub App (default: looked up)"`
	AppKey            secret.Value `flag:"app-private-key" yaml:"-" help:"private key of the GitHub App, in PEM format"`
	AppKeyFile        string       `flag:"app-private-key-file" yaml:"-" help:"file that contains the private key of the GitHub App"`
}

// Sizing says which controllers run, and with what requests.
type Sizing struct {
	Profile     Profile  `flag:"profile" yaml:"profile" choices:"auto,minimal,standard,full" help:"set of controllers to install (default auto)"`
	Size        Size     `flag:"size" yaml:"size" choices:"small,default,large" help:"CPU and memory of the controllers: small lowers the requests, large raises the limits and concurrency"`
	Platform    Platform `flag:"platform" yaml:"platform" choices:"none,openshift,fargate" help:"platform whose rules the pods are patched for (default: detected on the first install)"`
	Controllers []string `flag:"components" yaml:"components" choices:"controllers" help:"exact list of controllers, instead of a profile"`
	Extra       []string `flag:"components-extra" yaml:"componentsExtra" choices:"controllers" help:"controllers to add to the profile or list"`
}

// Backup says where an upgrade or a takeover saves the Flux objects before its first write, and how to go back.
type Backup struct {
	BackupDir  string `flag:"backup-dir" yaml:"-" help:"folder for the backup that an upgrade makes first (default: fluxstrap/backups in your cache folder)"`
	Rollback   bool   `flag:"rollback" yaml:"-" help:"go back to the Flux from before the last upgrade"`
	RollbackTo string `flag:"rollback-to" yaml:"-" help:"go back to the Flux from the time of this backup file"`
}

// RollsBack reports whether the run goes back to an earlier Flux.
func (b Backup) RollsBack() bool { return b.Rollback || b.RollbackTo != "" }

// Rotation says what rotate replaces.
type Rotation struct {
	RotateSOPS bool `flag:"sops" yaml:"-" help:"replace the age key instead, with the one in --sops-age-key-file; a file that does not exist gets a new key"`
}

// Notifying asks verify for more than the sync.
type Notifying struct {
	Notifications bool `flag:"notifications" yaml:"-" help:"also send a test alert, and test the webhook and the commit statuses"`
}

// Release says which Flux to install, and where its manifests come from.
type Release struct {
	Version    string `flag:"version" short:"v" yaml:"version" help:"Flux version, or latest (default: the installed one, else the one that fluxstrap is built with)"`
	Manifests  string `flag:"manifests" yaml:"manifests" help:"where to get Flux's manifests: a mirror URL, a manifests.tar.gz file, or its unpacked folder"`
	FluxBinary string `flag:"flux-binary" yaml:"-" help:"use the manifests and the version of this flux CLI"`
}

// Components holds the options that shape gotk-components.yaml.
type Components struct {
	Registry           string       `flag:"registry" yaml:"registry" help:"container registry of the controllers' images"`
	ImagePullSecret    string       `flag:"image-pull-secret" yaml:"imagePullSecret" help:"Secret for pulling the controllers' images"`
	RegistryCreds      secret.Value `flag:"registry-creds" yaml:"-" help:"user:password to store in the image pull Secret"`
	WatchAllNamespaces *bool        `flag:"watch-all-namespaces" yaml:"watchAllNamespaces" help:"let the controllers watch every namespace (default true)"`
	NetworkPolicy      *bool        `flag:"network-policy" yaml:"networkPolicy" help:"block network access to the controllers from other namespaces (default true)"`
	LogLevel           string       `flag:"log-level" yaml:"logLevel" choices:"debug,info,error" help:"log level of the controllers"`
	ClusterDomain      string       `flag:"cluster-domain" yaml:"clusterDomain" help:"the cluster's DNS domain (default cluster.local)"`
	TolerationKeys     []string     `flag:"toleration-keys" yaml:"tolerationKeys" help:"keys of the taints that the controllers tolerate"`
}

// Sync holds the options that shape gotk-sync.yaml.
type Sync struct {
	Interval          time.Duration `flag:"interval" yaml:"interval" help:"how often Flux checks Git for new commits (default 1m)"`
	SecretName        string        `flag:"secret-name" yaml:"secretName" help:"Secret that contains the Git credential (default flux-system)"`
	RecurseSubmodules *bool         `flag:"recurse-submodules" yaml:"recurseSubmodules" help:"fetch Git submodules too"`
	SparseCheckout    []string      `flag:"sparse-checkout" yaml:"sparseCheckout" help:"fetch only these folders, which must include the path"`
}

// Credential says how the cluster authenticates to the repository.
type Credential struct {
	Auth             Auth         `flag:"auth" yaml:"auth" choices:"deploy-key,ssh-key,token,deploy-token,github-app,none" help:"how the cluster reads the repository (default deploy-key)"`
	TokenAuth        *bool        `flag:"token-auth" yaml:"-" help:"the same as --auth token"`
	DeployTokenAuth  bool         `flag:"deploy-token-auth" yaml:"-" help:"the same as --auth deploy-token, which creates a deploy token on GitLab"`
	AgeKeyFile       string       `flag:"sops-age-key-file" yaml:"-" help:"file with the age key that Flux decrypts SOPS files with; install stores it in the cluster"`
	PGPKeyFile       string       `flag:"sops-pgp-key-file" yaml:"-" help:"file with an armored OpenPGP private key that has no passphrase; used like --sops-age-key-file"`
	ClusterToken     secret.Value `flag:"cluster-token" yaml:"-" help:"read-only token to store in the cluster instead of your own token"`
	ClusterTokenFile string       `flag:"cluster-token-file" yaml:"-" help:"file that contains the token for the cluster"`
	ClusterUsername  string       `flag:"cluster-username" yaml:"clusterUsername" help:"user name to store with the token (default: --username, else git)"`
}

// Key describes the deploy key, when one is made.
type Key struct {
	ReadWriteKey   *bool    `flag:"read-write-key" yaml:"readWriteKey" help:"give the deploy key write access"`
	KeyAlgorithm   string   `flag:"ssh-key-algorithm" yaml:"sshKeyAlgorithm" choices:"ecdsa,ed25519,rsa" help:"algorithm of a new key (default ecdsa)"`
	RSABits        int      `flag:"ssh-rsa-bits" yaml:"sshRSABits" help:"size of a new RSA key (default 2048, or 3072 on Gitea and Forgejo)"`
	ECDSACurve     string   `flag:"ssh-ecdsa-curve" yaml:"sshECDSACurve" choices:"p256,p384,p521" help:"curve of a new ECDSA key (default p384)"`
	HostKeyAlgos   []string `flag:"ssh-hostkey-algos" yaml:"sshHostKeyAlgos" help:"host key algorithms to accept from the SSH host"`
	PrivateKeyFile string   `flag:"private-key-file" yaml:"-" help:"use this SSH private key instead of a new one; fluxstrap never deletes it"`

	PrivateKeyPassphrase secret.Value `flag:"private-key-passphrase" yaml:"-" help:"passphrase of the key in --private-key-file"`
}

// Creation holds the repository's settings on the Git host.
type Creation struct {
	CreateRepo bool       `flag:"create-repo" yaml:"createRepo" help:"create the repository if it is missing"`
	Personal   bool       `flag:"personal" yaml:"personal" help:"the owner is a user, not an organisation"`
	Private    *bool      `flag:"private" yaml:"private" help:"make a new repository private (default true)"`
	Visibility Visibility `flag:"visibility" yaml:"visibility" choices:"private,internal,public" help:"visibility of a new repository, instead of --private; internal is for GitLab"`
	Teams      []string   `flag:"team" yaml:"teams" help:"teams to give access, as name or name:permission (default permission maintain)"`
	Reconcile  bool       `flag:"reconcile" yaml:"reconcile" help:"also update the visibility and team permissions of an existing repository"`
}

// Commit says how commits are written and signed.
type Commit struct {
	AuthorName           string       `flag:"author-name" yaml:"authorName" help:"author name of commits (default Flux)"`
	AuthorEmail          string       `flag:"author-email" yaml:"authorEmail" help:"author email of commits (default: that of the OpenPGP key, if any)"`
	Message              string       `flag:"commit-message" yaml:"commitMessage" help:"subject of every commit, for Git hosts that enforce a format"`
	Appendix             string       `flag:"commit-message-appendix" yaml:"commitMessageAppendix" help:"text to add to every commit message"`
	GPGKeyRing           string       `flag:"gpg-key-ring" yaml:"-" help:"sign commits with a key from this OpenPGP key ring"`
	GPGKeyID             string       `flag:"gpg-key-id" yaml:"-" help:"ID of the key to use from the key ring"`
	GPGPassphrase        secret.Value `flag:"gpg-passphrase" yaml:"-" help:"passphrase of the OpenPGP key"`
	SSHSigningKeyFile    string       `flag:"ssh-signing-key-file" yaml:"-" help:"sign commits with this SSH private key"`
	SSHSigningPassword   secret.Value `flag:"ssh-signing-password" yaml:"-" help:"passphrase of the SSH signing key"`
	SSHSigningPassphrase secret.Value `flag:"ssh-signing-passphrase" yaml:"-" help:"the same as --ssh-signing-password"`
	SignWithPrivateKey   bool         `flag:"ssh-signing-reuse-private-key" yaml:"-" help:"sign commits with the key in --private-key-file"`
}

// Review says where a person comes in.
type Review struct {
	PullRequest bool `flag:"pull-request" yaml:"pullRequest" help:"open a pull request instead of pushing, and continue once it is merged"`
	Wait        bool `flag:"wait" yaml:"wait" help:"wait for the merge or the key registration instead of exiting with code 5; --timeout limits the wait"`
	Silent      bool `flag:"silent" yaml:"-" help:"the same as --wait, limited by --timeout or else to 5m"`
}

// Proof says how the sync is proven.
type Proof struct {
	Probe       Probe `flag:"probe" yaml:"probe" choices:"auto,commit,branch,passive" help:"how to test that Flux syncs (default auto)"`
	NoReconcile bool  `flag:"no-reconcile" yaml:"noReconcile" help:"do not ask Flux to reconcile; wait for the webhook or the interval, as real commits do"`
	All         bool  `flag:"all" yaml:"all" help:"also wait for every Kustomization and HelmRelease, and fail if any of them fails"`
}

// Checks holds what loosens the checks.
type Checks struct {
	Allow          []finding.ID  `flag:"allow" yaml:"allow" choices:"checks" help:"IDs of failing checks to treat as warnings"`
	Force          bool          `flag:"force" yaml:"-" help:"take over a Flux that another tool manages"`
	WaitForCluster time.Duration `flag:"wait-for-cluster" yaml:"waitForCluster" help:"how long to wait for the API server and nodes of a new cluster"`
}

// Defaults says what an option means when it is not set.
type Defaults struct {
	Authoritative bool `flag:"authoritative" yaml:"authoritative" help:"reset an option that is not set to its default, instead of keeping the installed value"`
}

// Run has the options that affect one run, and not what is installed.
type Run struct {
	Verify  *bool         `flag:"verify" yaml:"verify" help:"after a change, test the sync with a probe commit (default true)"`
	Timeout time.Duration `flag:"timeout" yaml:"timeout" help:"time limit for each wait (default 5m)"`
	Yes     bool          `flag:"yes" short:"y" yaml:"-" help:"answer yes to every question"`
	Output  Output        `flag:"output" short:"o" yaml:"-" choices:"text,json,junit,prometheus" help:"output format; prometheus is for verify only (default text)"`
	Verbose bool          `flag:"verbose" yaml:"-" help:"show every finding and object, and the whole diff"`
}
