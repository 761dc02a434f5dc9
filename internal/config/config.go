// Package config turns a file, FLUXSTRAP_* variables and flags into one validated Config.
//
// Each option is one struct field. Its tags give the flag (and so the variable),
// the key in the file, and the help. `yaml:"-"` keeps an option out of files:
// a file may come from someone else, and must not run a program or read a secret.
// An option that was not given keeps its zero value, which means "as installed".
package config

import (
	"time"

	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/secret"
)

// Config is everything that a command was told.
type Config struct {
	Target     `yaml:",inline"`
	Host       `yaml:",inline"`
	App        `yaml:",inline"`
	Sizing     `yaml:",inline"`
	Release    `yaml:",inline"`
	Components `yaml:",inline"`
	Sync       `yaml:",inline"`
	Credential `yaml:",inline"`
	Key        `yaml:",inline"`
	Creation   `yaml:",inline"`
	Commit     `yaml:",inline"`
	Review     `yaml:",inline"`
	Proof      `yaml:",inline"`
	Checks     `yaml:",inline"`
	Run        `yaml:",inline"`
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
}

// Target says which cluster follows which part of which repository.
type Target struct {
	Repo         string   `flag:"repo" yaml:"repo" help:"repository, as owner/name or a URL (default: what the cluster follows, else this folder's origin)"`
	URL          string   `flag:"url" yaml:"url" help:"HTTPS or SSH address of a repository on any Git server, in place of --repo"`
	Owner        string   `flag:"owner" yaml:"-" help:"GitHub user or organisation; with --repository, the same as --repo"`
	Repository   string   `flag:"repository" yaml:"-" help:"repository name; see --owner"`
	Branch       string   `flag:"branch" yaml:"branch" help:"Git branch (default: the repository's default branch)"`
	Path         string   `flag:"path" yaml:"path" help:"folder of the repository that the cluster applies"`
	Context      string   `flag:"context" yaml:"context" help:"kubeconfig context"`
	Namespace    string   `flag:"namespace" short:"n" yaml:"namespace" help:"Flux's namespace (default flux-system)"`
	ClusterNames []string `flag:"cluster-name" yaml:"-" help:"the clusters of the config's fleet to run on (default: all)"`
}

// Host says how to reach the Git host.
type Host struct {
	Provider    Provider `flag:"provider" yaml:"provider" choices:"github,gitea,forgejo,git" help:"API of the Git host; git is none (default github, or git with --url)"`
	Hostname    string   `flag:"hostname" yaml:"hostname" help:"HTTPS host of GitHub Enterprise or another provider (default github.com)"`
	SSHHostname string   `flag:"ssh-hostname" yaml:"sshHostname" help:"host[:port] for SSH, if it differs from the HTTPS host"`
	CAFile      string   `flag:"ca-file" yaml:"caFile" help:"PEM file with the CA of the Git host or release mirror"`
	TokenFile   string   `flag:"token-file" yaml:"-" help:"file holding your token (default: GITHUB_TOKEN, GH_TOKEN or gh auth token; GITEA_TOKEN; GIT_PASSWORD)"`
	Username    string   `flag:"username" yaml:"username" help:"user name to go with the token, for a Git server that checks it"`
}

// App names a GitHub App. Given its key, fluxstrap acts as the App and needs no token.
type App struct {
	AppID             int          `flag:"app-id" yaml:"appID" help:"ID of a GitHub App"`
	AppInstallationID int          `flag:"app-installation-id" yaml:"appInstallationID" help:"ID of its installation (default: looked up)"`
	AppKey            secret.Value `flag:"app-private-key" yaml:"-" help:"the App's private key, in PEM form"`
	AppKeyFile        string       `flag:"app-private-key-file" yaml:"-" help:"file holding that key, in its place"`
}

// Sizing says which controllers run, and with what requests.
type Sizing struct {
	Profile     Profile  `flag:"profile" yaml:"profile" choices:"auto,minimal,standard,full" help:"set of controllers (default auto)"`
	Size        Size     `flag:"size" yaml:"size" choices:"small,default,large" help:"resources of the controllers: lowered requests, upstream's, or raised limits and concurrency"`
	Platform    Platform `flag:"platform" yaml:"platform" choices:"none,openshift,fargate" help:"platform to patch the pods for (default: detected on a first install)"`
	Controllers []string `flag:"components" yaml:"components" choices:"controllers" help:"exact list of controllers, in place of a profile"`
	Extra       []string `flag:"components-extra" yaml:"componentsExtra" choices:"controllers" help:"controllers to add to the profile or list"`
}

// Release says which Flux to install, and where its manifests come from.
type Release struct {
	Version    string `flag:"version" short:"v" yaml:"version" help:"Flux version (default: the installed one, else the one that fluxstrap is built with)"`
	Manifests  string `flag:"manifests" yaml:"manifests" help:"release mirror URL, manifests.tar.gz, or its unpacked folder"`
	FluxBinary string `flag:"flux-binary" yaml:"-" help:"take the manifests and the version from this flux CLI"`
}

// Components holds the options that shape gotk-components.yaml.
type Components struct {
	Registry           string       `flag:"registry" yaml:"registry" help:"registry of the controllers' images"`
	ImagePullSecret    string       `flag:"image-pull-secret" yaml:"imagePullSecret" help:"Secret for pulling the controllers' images"`
	RegistryCreds      secret.Value `flag:"registry-creds" yaml:"-" help:"user:password to store in the image pull Secret"`
	WatchAllNamespaces *bool        `flag:"watch-all-namespaces" yaml:"watchAllNamespaces" help:"let the controllers watch every namespace (default true)"`
	NetworkPolicy      *bool        `flag:"network-policy" yaml:"networkPolicy" help:"deny other namespaces access to the controllers (default true)"`
	LogLevel           string       `flag:"log-level" yaml:"logLevel" choices:"debug,info,error" help:"log level of the controllers"`
	ClusterDomain      string       `flag:"cluster-domain" yaml:"clusterDomain" help:"the cluster's DNS domain (default cluster.local)"`
	TolerationKeys     []string     `flag:"toleration-keys" yaml:"tolerationKeys" help:"keys of the taints that the controllers tolerate"`
}

// Sync holds the options that shape gotk-sync.yaml.
type Sync struct {
	Interval          time.Duration `flag:"interval" yaml:"interval" help:"how often the cluster fetches (default 1m)"`
	SecretName        string        `flag:"secret-name" yaml:"secretName" help:"Secret that holds the Git credential (default flux-system)"`
	RecurseSubmodules *bool         `flag:"recurse-submodules" yaml:"recurseSubmodules" help:"fetch Git submodules too"`
	SparseCheckout    []string      `flag:"sparse-checkout" yaml:"sparseCheckout" help:"fetch only these folders, which must include the path"`
}

// Credential says how the cluster authenticates to the repository.
type Credential struct {
	Auth             Auth         `flag:"auth" yaml:"auth" choices:"deploy-key,ssh-key,token,github-app,none" help:"how the cluster reads the repository (default deploy-key)"`
	TokenAuth        *bool        `flag:"token-auth" yaml:"-" help:"the same as --auth token"`
	AgeKeyFile       string       `flag:"sops-age-key-file" yaml:"-" help:"store the age key in this file, for Flux to decrypt SOPS files with"`
	ClusterToken     secret.Value `flag:"cluster-token" yaml:"-" help:"a read-only token to store in the cluster, so that yours never is"`
	ClusterTokenFile string       `flag:"cluster-token-file" yaml:"-" help:"file holding that token, in its place"`
	ClusterUsername  string       `flag:"cluster-username" yaml:"clusterUsername" help:"user name to store with the token (default: --username, else git)"`
}

// Key describes the deploy key, when one is made.
type Key struct {
	ReadWriteKey   *bool    `flag:"read-write-key" yaml:"readWriteKey" help:"let the deploy key push"`
	KeyAlgorithm   string   `flag:"ssh-key-algorithm" yaml:"sshKeyAlgorithm" choices:"ecdsa,ed25519,rsa" help:"algorithm of a new key (default ecdsa)"`
	RSABits        int      `flag:"ssh-rsa-bits" yaml:"sshRSABits" help:"size of a new RSA key (default 2048, or 3072 on Gitea and Forgejo)"`
	ECDSACurve     string   `flag:"ssh-ecdsa-curve" yaml:"sshECDSACurve" choices:"p256,p384,p521" help:"curve of a new ECDSA key (default p384)"`
	HostKeyAlgos   []string `flag:"ssh-hostkey-algos" yaml:"sshHostKeyAlgos" help:"host key algorithms to accept from the SSH host"`
	PrivateKeyFile string   `flag:"private-key-file" yaml:"-" help:"use this SSH key in place of a new one; fluxstrap never deletes it"`

	PrivateKeyPassphrase secret.Value `flag:"private-key-passphrase" yaml:"-" help:"passphrase of that key"`
}

// Creation holds the repository's settings on GitHub.
type Creation struct {
	CreateRepo bool     `flag:"create-repo" yaml:"createRepo" help:"create the repository if it is missing"`
	Personal   bool     `flag:"personal" yaml:"personal" help:"the owner is a user, not an organisation"`
	Private    *bool    `flag:"private" yaml:"private" help:"visibility of a new repository (default true)"`
	Teams      []string `flag:"team" yaml:"teams" help:"teams to give access, as name or name:permission (default permission maintain)"`
	Reconcile  bool     `flag:"reconcile" yaml:"reconcile" help:"also set --private and the teams' permissions where they differ"`
}

// Commit says how commits are written and signed.
type Commit struct {
	AuthorName           string       `flag:"author-name" yaml:"authorName" help:"author of commits (default Flux)"`
	AuthorEmail          string       `flag:"author-email" yaml:"authorEmail" help:"author's address (default: the OpenPGP key's, else none)"`
	Message              string       `flag:"commit-message" yaml:"commitMessage" help:"subject of every commit, for hosts with a rule on it"`
	Appendix             string       `flag:"commit-message-appendix" yaml:"commitMessageAppendix" help:"text to add to every commit message"`
	GPGKeyRing           string       `flag:"gpg-key-ring" yaml:"-" help:"sign commits with a key from this OpenPGP key ring"`
	GPGKeyID             string       `flag:"gpg-key-id" yaml:"-" help:"the key to take from the ring"`
	GPGPassphrase        secret.Value `flag:"gpg-passphrase" yaml:"-" help:"passphrase of the OpenPGP key"`
	SSHSigningKeyFile    string       `flag:"ssh-signing-key-file" yaml:"-" help:"sign commits with this SSH private key"`
	SSHSigningPassword   secret.Value `flag:"ssh-signing-password" yaml:"-" help:"passphrase of the SSH signing key"`
	SSHSigningPassphrase secret.Value `flag:"ssh-signing-passphrase" yaml:"-" help:"the same as --ssh-signing-password"`
}

// Review says where a person comes in.
type Review struct {
	PullRequest bool `flag:"pull-request" yaml:"pullRequest" help:"propose the commit in a pull request, and go on once it is merged"`
	Wait        bool `flag:"wait" yaml:"wait" help:"wait for the merge or the key in place of exiting 5, for as long as --timeout, if that is given"`
}

// Proof says how the sync is proven.
type Proof struct {
	Probe       Probe `flag:"probe" yaml:"probe" choices:"auto,commit,branch,passive" help:"how to prove the sync (default auto)"`
	NoReconcile bool  `flag:"no-reconcile" yaml:"noReconcile" help:"let the probe wait for the webhook or the interval, as real commits do"`
	All         bool  `flag:"all" yaml:"all" help:"also wait for every Kustomization and HelmRelease, and fail if one does"`
}

// Checks holds what loosens the checks.
type Checks struct {
	Allow          []finding.ID  `flag:"allow" yaml:"allow" choices:"checks" help:"IDs of failing checks to treat as warnings"`
	Force          bool          `flag:"force" yaml:"-" help:"take over a Flux that another tool manages"`
	WaitForCluster time.Duration `flag:"wait-for-cluster" yaml:"waitForCluster" help:"how long to wait for a new cluster's API and nodes"`
}

// Run holds what concerns one run and not its result.
type Run struct {
	Verify  *bool         `flag:"verify" yaml:"verify" help:"prove a change with a probe commit (default true)"`
	Timeout time.Duration `flag:"timeout" yaml:"timeout" help:"limit on each wait (default 5m)"`
	Yes     bool          `flag:"yes" short:"y" yaml:"-" help:"answer yes to every question"`
	Output  Output        `flag:"output" short:"o" yaml:"-" choices:"text,json,junit" help:"form of the result (default text)"`
	Verbose bool          `flag:"verbose" yaml:"-" help:"show every finding and object, and the whole diff"`
}
