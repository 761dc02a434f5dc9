package rules

import (
	"golang.org/x/crypto/ssh"

	"github.com/fluxstrap/fluxstrap/internal/base/finding"
	"github.com/fluxstrap/fluxstrap/internal/config"
)

// HostKey checks the key by which the cluster will know the SSH host.
func (Catalog) HostKey() Rule {
	return Rule{IDs: []finding.ID{finding.CredentialHostKey}, For: Install | Rotate, Run: hostKey}
}

func hostKey(p *Pass) finding.List {
	c := p.Plan.Credential
	hosts, err := c.Current.HostKeys.Value, c.Current.HostKeys.Err
	switch {
	case c.Auth != config.DeployKey:
		return nil
	case err != nil && (c.Current.Key == nil || c.LacksHostKey):
		return one(finding.CredentialHostKey.
			Failf("the SSH host could not be reached, and its key is neither published nor in your known_hosts").
			With(err.Error()).
			Fixf("check --ssh-hostname, add the host to ~/.ssh/known_hosts, or use HTTPS with --auth token"))
	case !c.NewHostKeys:
		return nil
	case c.HostKeyChanged && hosts.Scanned:
		return one(finding.CredentialHostKey.
			Failf("%s shows another key than the cluster knows: %s", hosts.Address, ssh.FingerprintSHA256(hosts.Keys[0])).
			Fixf("confirm that key with the host's administrator, add it to ~/.ssh/known_hosts, and run again"))
	case c.HostKeyChanged:
		return one(finding.CredentialHostKey.Warnf("the key of %s has changed; "+
			"the cluster gets the one that the host publishes or that your known_hosts contains", hosts.Address))
	case hosts.Scanned:
		return one(finding.CredentialHostKey.
			Warnf("the host key of %s is not in your known_hosts, and is trusted on first use: %s",
				hosts.Address, ssh.FingerprintSHA256(hosts.Keys[0])).
			Fixf("compare this fingerprint with the one that the host's administrator publishes"))
	}
	return nil
}
