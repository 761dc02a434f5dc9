package desire

import (
	"cmp"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// detectPlatform sets what a new install must know of its cluster.
// From then on Git has it, until the user specifies another.
func detectPlatform(r *request, d *Desired) {
	cfg, domain, platform := r.cfg, r.state.Cluster.Domain.Value, r.state.Cluster.Platform.Value
	d.Setup.Platform = cmp.Or(cfg.Platform, d.Installed.Platform)
	if d.Installed.InGit() {
		return
	}
	if cfg.ClusterDomain == "" && domain != "" && domain != d.Components.ClusterDomain {
		d.Components.ClusterDomain = domain
		d.Note(finding.ClusterPlatform.Passf("the cluster domain is %s, according to CoreDNS", domain))
	}
	if cfg.Platform == "" && platform != "" {
		d.Setup.Platform = platform
		d.Note(finding.ClusterPlatform.Passf("detected %s, so the pods are patched for its rules", platform))
	}
}

// chooseSetup settles the features: a config file's, or with none those that Git records.
func chooseSetup(r *request, d *Desired) error {
	cfg, s := r.cfg, &d.Setup
	s.Features = cfg.Features
	if !cfg.HasFeatures {
		s.Features = d.Installed.Features
	}
	if cfg.AgeKeyFile != "" || cfg.PGPKeyFile != "" {
		s.SOPS = cmp.Or(s.SOPS, &config.SOPS{})
	}
	s.Namespace = d.Layout.Namespace
	s.ClusterDomain, s.TolerationKeys = d.Components.ClusterDomain, d.Components.TolerationKeys
	s.Provider, s.StatusAddress = cfg.Provider, statusAddress(r)
	s.Notifying = d.Layout.Notifying(d.Base)
	s.StatusCA = s.StatusCA || cfg.CommitStatus != nil && r.state.CA != nil
	if cfg.PrivateCA == "" {
		return nil
	}

	// Only certificates are taken, since this goes into Git and a config could name any file.
	rest, err := r.Machine.ReadFile(cfg.Resolve(cfg.PrivateCA))
	if err != nil {
		return config.Errorf("%s: %w", cfg.Origin("privateCA"), err)
	}
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			s.CA += string(pem.EncodeToMemory(block))
		}
	}
	if s.CA == "" {
		return config.Errorf("%s: %s contains no PEM certificate", cfg.Origin("privateCA"), cfg.PrivateCA)
	}
	return nil
}

// TurnsOff lists the installed settings that the config file leaves out, and so turns off.
func (d *Desired) TurnsOff() []string {
	var before, after yamlv3.Node
	if !d.Installs() || errors.Join(before.Encode(d.Installed.Features), after.Encode(d.Setup.Features)) != nil {
		return nil
	}
	return append(missingKeys("", &before, &after), d.Reset...)
}

// missingKeys returns the paths of the keys that after lacks, and of the lists that are shorter in it.
func missingKeys(path string, before, after *yamlv3.Node) (paths []string) {
	if after == nil || before.Kind == yamlv3.SequenceNode && len(after.Content) < len(before.Content) {
		return []string{strings.TrimPrefix(path, ".")}
	}
	if before.Kind != yamlv3.MappingNode {
		return nil
	}
	values := map[string]*yamlv3.Node{}
	for pair := range slices.Chunk(after.Content, 2) {
		values[pair[0].Value] = pair[1]
	}
	for pair := range slices.Chunk(before.Content, 2) {
		paths = append(paths, missingKeys(path+"."+pair[0].Value, pair[1], values[pair[0].Value])...)
	}
	return paths
}

// statusAddress returns the address at which notification-controller sets commit statuses.
// A repository that this run creates has no ID yet. Its path is used until the next run.
func statusAddress(r *request) string {
	repo, id := r.state.Target.Repo, r.state.Repo.Info.Value.ID
	if r.cfg.Provider.Spec().StatusByID && id != 0 {
		return fmt.Sprintf("%s/%d", repo.Origin(), id)
	}
	return strings.TrimSuffix(repo.HTTPS(), ".git")
}
