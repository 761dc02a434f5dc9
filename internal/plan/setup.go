package plan

import (
	"cmp"
	"encoding/pem"
	"errors"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/finding"
)

// detectPlatform sets what a new install must know of its cluster.
// From then on Git has it, until the user specifies another.
func (p *planner) detectPlatform() {
	cfg, domain, platform := p.cfg, p.state.Cluster.Domain.Value, p.state.Cluster.Platform.Value
	p.Setup.Platform = cmp.Or(cfg.Platform, p.Installed.Platform)
	if p.Installed.InGit() {
		return
	}
	if cfg.ClusterDomain == "" && domain != "" && domain != p.Components.ClusterDomain {
		p.Components.ClusterDomain = domain
		p.note(finding.ClusterPlatform.Passf("the cluster domain is %s, according to CoreDNS", domain))
	}
	if cfg.Platform == "" && platform != "" {
		p.Setup.Platform = platform
		p.note(finding.ClusterPlatform.Passf("detected %s, so the pods are patched for its rules", platform))
	}
}

// planSetup settles the features: a config file's, or with none those that Git records.
func (p *planner) planSetup() error {
	cfg, s := p.cfg, &p.Setup
	s.Features = cfg.Features
	if !cfg.HasFeatures {
		s.Features = p.Installed.Features
	}
	if cfg.AgeKeyFile != "" || cfg.PGPKeyFile != "" {
		s.SOPS = cmp.Or(s.SOPS, &config.SOPS{})
	}
	s.Namespace = p.Layout.Namespace
	s.ClusterDomain, s.TolerationKeys = p.Components.ClusterDomain, p.Components.TolerationKeys
	s.Provider, s.StatusAddress = cfg.Provider, p.statusAddress()
	if cfg.PrivateCA == "" {
		return nil
	}

	// Only certificates are taken, since this goes into Git and a config could name any file.
	rest, err := p.read.ReadFile(cfg.Resolve(cfg.PrivateCA))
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
func (p *Plan) TurnsOff() []string {
	var before, after yamlv3.Node
	if !p.Rendered || errors.Join(before.Encode(p.Installed.Features), after.Encode(p.Setup.Features)) != nil {
		return nil
	}
	return append(missingKeys("", &before, &after), p.Reset...)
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
