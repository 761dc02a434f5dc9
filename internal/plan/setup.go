package plan

import (
	"cmp"
	"context"
	"encoding/pem"
	"os"
	"strings"

	"github.com/fluxstrap/fluxstrap/internal/config"
	"github.com/fluxstrap/fluxstrap/internal/facts"
	"github.com/fluxstrap/fluxstrap/internal/finding"
	"github.com/fluxstrap/fluxstrap/internal/sizing"
)

// detect sets what a new install must know of its cluster. From then on Git remembers it, until the user names another.
func (p *Plan) detect(f *facts.Facts) {
	cfg, seen := f.Config, &f.Cluster
	p.Setup.Platform = cmp.Or(cfg.Platform, p.Installed.Platform)
	if p.Installed.InGit() {
		return
	}
	if cfg.ClusterDomain == "" && seen.Domain != "" && seen.Domain != p.Components.ClusterDomain {
		p.Components.ClusterDomain = seen.Domain
		p.note(finding.ClusterPlatform.Passf("the cluster's domain is %s, as CoreDNS has it", seen.Domain))
	}
	if cfg.Platform == "" && seen.Platform != "" {
		p.Setup.Platform = seen.Platform
		p.note(finding.ClusterPlatform.Passf("this is %s, so the pods are patched to meet its rules", seen.Platform))
	}
}

// planSetup settles the features: a config file's, or with none those that Git records.
func (p *Plan) planSetup(f *facts.Facts) error {
	cfg, s := f.Config, &p.Setup
	if s.Features = cfg.Features; !cfg.HasFeatures {
		s.Features = p.Installed.Features
	}
	if cfg.AgeKeyFile != "" {
		s.SOPS = cmp.Or(s.SOPS, &config.SOPS{})
	}
	s.Namespace, s.ClusterDomain, s.TolerationKeys = p.Layout.Namespace, p.Components.ClusterDomain, p.Components.TolerationKeys
	s.RepositoryURL = strings.TrimSuffix(f.Target.Repo.HTTPS(), ".git")
	if cfg.PrivateCA == "" {
		return nil
	}

	// Only certificates are taken, since this goes into Git and a config could name any file.
	rest, err := os.ReadFile(cfg.Resolve(cfg.PrivateCA))
	if err != nil {
		return config.Errorf("%s: %w", cfg.Origin("privateCA"), err)
	}
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			s.CA += string(pem.EncodeToMemory(block))
		}
	}
	if s.CA == "" {
		return config.Errorf("%s: %s holds no PEM certificate", cfg.Origin("privateCA"), cfg.PrivateCA)
	}
	return nil
}

// writeConfigured is write for the first time in a run. The age key goes under the name that the
// repository uses, so with SOPS it takes a build without our own decryption first.
func (p *Plan) writeConfigured(ctx context.Context, f *facts.Facts, choice sizing.Choice) error {
	if sops := p.Setup.SOPS; sops != nil && (f.Config.HasFeatures || f.Config.AgeKeyFile != "") {
		root := p.Root
		p.Setup.SOPS = nil
		if err := p.write(ctx, f, choice); err != nil || p.Objects == nil {
			return err
		}
		p.Setup.SOPS, p.Root = sops, root
		if err := p.planAgeKey(ctx, f); err != nil {
			return err
		}
	}
	return p.write(ctx, f, choice)
}
