#!/bin/sh
# Writes the encrypted files, and in decrypted/ what SOPS makes of each. It needs sops 3.13 and gpg.
# The two keys in this folder protect nothing else.
set -eu
cd "$(dirname "$0")"
GNUPGHOME=$(mktemp -d)
export GNUPGHOME SOPS_AGE_KEY_FILE=test.agekey
trap 'gpgconf --kill gpg-agent; rm -r "$GNUPGHOME"' EXIT
gpg --quiet --import test.asc
age=$(sed -n 's/^# public key: //p' test.agekey)
pgp=$(gpg --with-colons --list-keys | awk -F: '$1 == "fpr" { print $10; exit }')

# encrypt NAME [FLAG...] reads the plain text from stdin.
encrypt() {
  name=$1
  shift
  cat >"$name"
  sops "$@" --encrypt --in-place "$name"
  sops --decrypt "$name" >"decrypted/$name"
}
secret() { printf 'apiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {%s}\n' "$1" "$2"; }
data='^(data|stringData)$'

mkdir -p decrypted
printf '\060\202\377\376\000keystore' | encrypt keystore.der --age "$age"
printf '{"zone": "<eu>", "port": 5432, "auth": {"ratio": 0.5, "tls": true}}' | encrypt settings.json --age "$age"
printf '# the database\nuser: admin\nmode: "on"\nhosts:\n  # the first\n  - a.test\n' | encrypt values.yaml --age "$age"
printf '# the cluster\nDOMAIN=planted.test\nEMPTY=\n' | encrypt variables.env --age "$age"
printf '; the login\n[client]\nuser=admin\npassword=planted-password\n' | encrypt my.ini --age "$age"
secret login 'password: planted-password' | encrypt secret.yaml --age "$age" --encrypted-regex "$data"
secret login 'password: planted-password' | encrypt pgp.yaml --pgp "$pgp" --encrypted-regex "$data"
secret keys "test.asc: \"$(awk '{ printf "%s\\n", $0 }' test.asc)\"" |
  encrypt keys.yaml --age "$age" --encrypted-regex "$data"
rm decrypted/keys.yaml
printf 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: site}\ndata: {token: planted-token}\n' |
  encrypt patch.yaml --age "$age"
echo "creation_rules: [{key_groups: [{age: [$age]}, {pgp: [$pgp]}]}]" >"$GNUPGHOME/sops.yaml"
echo 'token: planted-token' | encrypt groups.yaml --config "$GNUPGHOME/sops.yaml"
