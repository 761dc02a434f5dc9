package config

import (
	"cmp"
	"os"

	"github.com/fluxstrap/fluxstrap/internal/base/secret"
)

// fluxFlags translates the flags of `flux bootstrap gitlab` and `flux bootstrap git` into fluxstrap's options.
func (v *validator) fluxFlags() {
	if v.DeployTokenAuth && v.Auth != DeployToken && v.winsOverAuth("deploy-token-auth") {
		v.Auth = DeployToken
	}
	if v.WithBearerToken {
		v.Auth = cmp.Or(v.Auth, Token)
	}
	if v.Visibility != "" && v.Private != nil && *v.Private == (v.Visibility == Public) &&
		v.outranks("private", "visibility") {
		v.Visibility = ""
	}
	if v.Silent { // the flux CLI shows the key, and waits for the sync until its timeout
		v.Wait, v.Timeout = true, cmp.Or(v.Timeout, defaultTimeout)
	}
	if v.Source.OverSSH() && v.PrivateKeyFile != "" { // over SSH, the password is the key's passphrase
		v.PrivateKeyPassphrase = cmp.Or(v.PrivateKeyPassphrase, v.Password, secret.Value(os.Getenv("GIT_PASSWORD")))
	}
	if v.SignWithPrivateKey {
		v.signWithPrivateKey()
	}
}

// winsOverAuth reports whether a flag decides the kind of credential, if --auth or --token-auth is given too.
func (v *validator) winsOverAuth(flag string) bool {
	switch {
	case v.TokenAuth != nil && *v.TokenAuth:
		return v.outranks(flag, "token-auth")
	case v.Auth != "" && v.origins["auth"].layer != unset:
		return v.outranks(flag, "auth")
	}
	return true
}

func (v *validator) signWithPrivateKey() {
	const flag = "ssh-signing-reuse-private-key"
	switch {
	case v.PrivateKeyFile == "":
		v.rejectf(flag, "needs --private-key-file")
	case v.SSHSigningKeyFile != "":
		v.rejectf(flag, "conflicts with %s; a commit has one signature", v.Origin("ssh-signing-key-file"))
	default:
		v.SSHSigningKeyFile, v.SSHSigningPassword = v.PrivateKeyFile, v.PrivateKeyPassphrase
	}
}
