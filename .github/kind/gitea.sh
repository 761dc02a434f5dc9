#!/usr/bin/env bash
# Starts a throwaway Gitea with the private repository acme/fleet, and prints the variables that point fluxstrap at it.
#   gitea.sh ADDRESS FOLDER api|url
# api uses Gitea's API and a deploy key. url treats it as any Git server, with a token.
set -euo pipefail
address=$1 folder=$2 way=$3
host=$address:3443

mkdir -p "$folder"
cd "$folder"
cat > app.ini << END
RUN_USER = $(id -un)
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = $folder

[server]
PROTOCOL = https
CERT_FILE = $folder/cert.pem
KEY_FILE = $folder/key.pem
DOMAIN = $address
HTTP_ADDR = $address
HTTP_PORT = 3443
LOCAL_ROOT_URL = https://$host/
OFFLINE_MODE = true
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_LISTEN_HOST = $address
SSH_PORT = 3022

[database]
DB_TYPE = sqlite3

[security]
INSTALL_LOCK = true

[cron.update_checker]
ENABLED = false
END

gitea=(gitea --work-path "$folder" --config "$folder/app.ini")
{
  "${gitea[@]}" cert --ca --host "$address" --ecdsa-curve P256
  "${gitea[@]}" migrate
  "${gitea[@]}" admin user create --username acme --email acme@example.com --random-password --must-change-password=false
} > gitea.log 2>&1
token=$("${gitea[@]}" admin user generate-access-token --username acme --scopes all --raw | tail -n 1)
"${gitea[@]}" web --pid gitea.pid >> gitea.log 2>&1 &

curl --fail --silent --show-error --retry 60 --retry-delay 1 --retry-connrefused --cacert cert.pem --output repository.json \
  --header "Authorization: token $token" --json '{"name": "fleet", "private": true, "auto_init": true}' "https://$host/api/v1/user/repos"

printf '%s\n' "FLUXSTRAP_CA_FILE=$folder/cert.pem" FLUXSTRAP_PATH=clusters/kind
case $way in
  api) printf '%s\n' FLUXSTRAP_PROVIDER=gitea "FLUXSTRAP_HOSTNAME=$host" "FLUXSTRAP_SSH_HOSTNAME=$address:3022" FLUXSTRAP_REPO=acme/fleet "GITEA_TOKEN=$token" ;;
  url) printf '%s\n' "FLUXSTRAP_URL=https://$host/acme/fleet.git" FLUXSTRAP_AUTH=token FLUXSTRAP_USERNAME=acme "GIT_PASSWORD=$token" ;;
  *) exit 2 ;;
esac
