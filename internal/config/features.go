package config

import "time"

// Features are the options that only a file can set. The file decides all of them:
// one that it leaves out is turned off. A run with no file keeps them as they are.
type Features struct {
	Tuning        map[string]Tuning `yaml:"controllers,omitempty" choices:"controllers" help:"settings for individual controllers, by name"`
	Patches       []Patch           `yaml:"patches,omitempty" help:"kustomize patches on Flux's objects, for anything that has no option"`
	Storage       *Storage          `yaml:"storage,omitempty" help:"keep source-controller's artifacts on a PersistentVolumeClaim"`
	Nodes         *Nodes            `yaml:"nodes,omitempty" help:"run the controllers on dedicated nodes"`
	Shards        []string          `yaml:"shards,omitempty" help:"names of shards; each has a source-, kustomize- and helm-controller for the objects labelled sharding.fluxcd.io/key with its name"`
	SOPS          *SOPS             `yaml:"sops,omitempty" help:"decrypt SOPS files with an age or OpenPGP key"`
	Secrets       []Input           `yaml:"secrets,omitempty" help:"Secrets to create from environment variables before the first sync"`
	ConfigMaps    []Input           `yaml:"configMaps,omitempty" help:"ConfigMaps to create from environment variables before the first sync"`
	Prerequisites []Prerequisite    `yaml:"prerequisites,omitempty" help:"parts of the repository to install before Flux, in this order, such as the network plugin"`
	SignedCommits *SignedCommits    `yaml:"signedCommits,omitempty" help:"apply only commits that one of these keys has signed"`
	Webhook       *Webhook          `yaml:"webhook,omitempty" help:"sync on each push, with a Receiver and a webhook on the Git host"`
	CommitStatus  *CommitStatus     `yaml:"commitStatus,omitempty" help:"report each Kustomization's result as a commit status"`
	Alerts        *Alerts           `yaml:"alerts,omitempty" help:"send Flux's events to a chat service"`
	Proxy         *Proxy            `yaml:"proxy,omitempty" help:"reach Git hosts and registries through an HTTP proxy"`
	PrivateCA     string            `yaml:"privateCA,omitempty" help:"PEM file with a CA for every controller to trust"`
	Lockdown      bool              `yaml:"lockdown,omitempty" help:"multi-tenant lockdown: no references across namespaces, no remote bases, and no permissions without a ServiceAccount"`
	Root          *Root             `yaml:"sync,omitempty" help:"settings of the root Kustomization and its source"`
}

// Tuning sets up one controller, and its shards.
type Tuning struct {
	Requests    Resources         `yaml:"requests,omitempty" help:"resource requests"`
	Limits      Resources         `yaml:"limits,omitempty" help:"resource limits"`
	Concurrency int               `yaml:"concurrency,omitempty" help:"how many objects it reconciles at once"`
	Args        []string          `yaml:"args,omitempty" help:"arguments to add"`
	Env         map[string]string `yaml:"env,omitempty" help:"environment variables to set; their values are committed to Git"`
}

// Resources are amounts of CPU and memory.
type Resources struct {
	CPU    string `yaml:"cpu,omitempty" json:"cpu,omitempty" help:"such as 500m or 2"`
	Memory string `yaml:"memory,omitempty" json:"memory,omitempty" help:"such as 512Mi or 2Gi"`
}

// Patch is a patch as kustomization.yaml has it.
type Patch struct {
	Target Selector `yaml:"target" required:"true" help:"the objects to patch"`
	Patch  string   `yaml:"patch" required:"true" help:"a strategic merge patch or a JSON patch"`
}

// Selector picks objects as kustomize does.
type Selector struct {
	Kind          string `yaml:"kind,omitempty" help:"kind, as a regular expression"`
	Name          string `yaml:"name,omitempty" help:"name, as a regular expression"`
	LabelSelector string `yaml:"labelSelector,omitempty" help:"label selector"`
}

// Storage describes source-controller's claim.
type Storage struct {
	Class string `yaml:"class,omitempty" help:"StorageClass (default: the cluster's default)"`
	Size  string `yaml:"size" required:"true" help:"such as 10Gi"`
}

// Nodes says where the controllers run.
type Nodes struct {
	Selector    map[string]string   `yaml:"selector,omitempty" help:"labels that a node must have"`
	Affinity    map[string][]string `yaml:"affinity,omitempty" help:"for each label, a list of values; a node must have one of them"`
	Tolerations []Toleration        `yaml:"tolerations,omitempty" help:"taints to tolerate, in addition to tolerationKeys"`
	SafeToEvict bool                `yaml:"safeToEvict,omitempty" help:"let the cluster autoscaler move the pods, despite their emptyDir volumes"`
}

// Toleration tolerates one taint.
type Toleration struct {
	Key    string `yaml:"key" required:"true" help:"the taint's key"`
	Value  string `yaml:"value,omitempty" help:"its value (default: any)"`
	Effect string `yaml:"effect,omitempty" choices:"NoSchedule,PreferNoSchedule,NoExecute" help:"its effect (default: any)"`
}

// SOPS says where the keys come from and go to.
type SOPS struct {
	AgeKeyVariable string `yaml:"ageKeyVariable,omitempty" help:"environment variable that contains the age key, unless you use --sops-age-key-file (default SOPS_AGE_KEY)"`
	PGPKeyVariable string `yaml:"pgpKeyVariable,omitempty" help:"environment variable that contains an OpenPGP private key, unless you use --sops-pgp-key-file (default SOPS_PGP_KEY)"`
	SecretName     string `yaml:"secretName,omitempty" help:"Secret for the key (default: the one that the repository's Kustomizations refer to, else sops-age)"`
}

// Input is a Secret or ConfigMap that must not be in Git.
type Input struct {
	Name      string            `yaml:"name" required:"true" help:"its name"`
	Namespace string            `yaml:"namespace,omitempty" help:"its namespace (default: Flux's)"`
	Variables map[string]string `yaml:"fromVariables" required:"true" help:"for each key, the environment variable that contains its value"`
}

// SignedCommits names the keys that the root source trusts.
type SignedCommits struct {
	PublicKeys []string `yaml:"publicKeys" required:"true" help:"files with OpenPGP public keys, or from Flux 2.9 SSH ones"`
}

// Webhook says where GitHub reaches the Receiver.
type Webhook struct {
	URL string `yaml:"url" required:"true" help:"URL at which you expose the Service webhook-receiver"`
}

// CommitStatus says with which token statuses are set.
type CommitStatus struct {
	TokenVariable string `yaml:"tokenVariable" required:"true" help:"environment variable that contains a token that can set commit statuses"`
}

// Alerts says where events go.
type Alerts struct {
	Type            string `yaml:"type" required:"true" choices:"slack,discord,msteams,googlechat,rocket,generic" help:"type of chat service"`
	AddressVariable string `yaml:"addressVariable" required:"true" help:"environment variable that contains the webhook URL of the chat service"`
	Channel         string `yaml:"channel,omitempty" help:"channel, if the chat service needs one"`
	Severity        string `yaml:"severity,omitempty" choices:"error,info" help:"lowest severity to send (default error)"`
}

// Proxy is the controllers' way out.
type Proxy struct {
	URL              string   `yaml:"url" required:"true" help:"such as http://user@proxy.example.com:3128, with no password"`
	PasswordVariable string   `yaml:"passwordVariable,omitempty" help:"environment variable that contains the proxy password, which is stored in a Secret"`
	NoProxy          []string `yaml:"noProxy,omitempty" help:"hosts to reach directly, in addition to the cluster's domain and API server"`
}

// Root holds the settings of the two sync objects that the flux CLI has no flag for.
type Root struct {
	ApplyInterval time.Duration `yaml:"applyInterval,omitempty" help:"how often drift is corrected (default 10m)"`
	RetryInterval time.Duration `yaml:"retryInterval,omitempty" help:"how soon a failed apply is tried again"`
	Timeout       time.Duration `yaml:"timeout,omitempty" help:"time limit for one apply, including its health checks"`
	Prune         *bool         `yaml:"prune,omitempty" help:"delete objects that are removed from Git (default true)"`
	Wait          bool          `yaml:"wait,omitempty" help:"count an apply as done only once every object is healthy"`
	Ignore        []string      `yaml:"ignore,omitempty" help:"rules as in .gitignore; they replace Flux's default ones"`
}
