#!/usr/bin/env bash
# The action's second step. It never prints an input, which could hold a workflow command.
# fluxstrap itself writes the annotations, the summary and the step's outputs.
set -euo pipefail

fail() {
  echo "::error title=fluxstrap::$1" >&2
  printf 'outcome=usage\nexit-code=2\n' >> "$GITHUB_OUTPUT"
  exit 2
}

[[ $INPUT_COMMAND =~ ^[a-z]+$ ]] || fail "the input command must be one word, such as install; flags go in args"
[[ $INPUT_FAIL_ON_WAITING =~ ^(true|false)$ ]] || fail "the input fail-on-waiting must be true or false"
command -v fluxstrap > /dev/null || fail "fluxstrap is not on PATH; set the input version to download it"

args=("$INPUT_COMMAND")
[[ -z $INPUT_CONFIG ]] || args+=("--config=$INPUT_CONFIG")
while read -r line; do
  [[ -z $line ]] || args+=("$line")
done <<< "${INPUT_ARGS//$'\r'/}"

# On a pull request, GITHUB_SHA is a merge whose first parent is the base branch. A later --base in args wins.
if [[ $INPUT_COMMAND == check && ${GITHUB_EVENT_NAME:-} == pull_request ]]; then
  args=(check "--base=$GITHUB_SHA^1" --diff "${args[@]:1}")
fi

# A later --fetch=false in args wins too.
if [[ $INPUT_COMMAND == check ]]; then
  args=(check --fetch "--chart-cache=$RUNNER_TEMP/fluxstrap-charts" "${args[@]:1}")
fi

# An empty input does not hide the job's own variable.
[[ -z $INPUT_TOKEN ]] || export GITHUB_TOKEN=$INPUT_TOKEN
[[ -n ${GITHUB_TOKEN:-}${GH_TOKEN:-} ]] || export GITHUB_TOKEN=$JOB_TOKEN
[[ -z $INPUT_APP_ID ]] || export FLUXSTRAP_APP_ID=$INPUT_APP_ID
[[ -z $INPUT_APP_PRIVATE_KEY ]] || export FLUXSTRAP_APP_PRIVATE_KEY=$INPUT_APP_PRIVATE_KEY
[[ -z $INPUT_CLUSTER_TOKEN ]] || export FLUXSTRAP_CLUSTER_TOKEN=$INPUT_CLUSTER_TOKEN
if [[ -n $INPUT_KUBECONFIG ]]; then
  KUBECONFIG=$(mktemp "$RUNNER_TEMP/kubeconfig.XXXXXX")
  export KUBECONFIG
  trap 'rm -f "$KUBECONFIG"' EXIT
  printf '%s\n' "$INPUT_KUBECONFIG" > "$KUBECONFIG"
fi
# A config can name variables to store in the cluster. It may not name those above, and must not find them under these names.
unset JOB_TOKEN INPUT_TOKEN INPUT_APP_PRIVATE_KEY INPUT_CLUSTER_TOKEN INPUT_KUBECONFIG

# The runner cancels a job by signalling this shell alone, and fluxstrap needs the signal to tidy up.
fluxstrap "${args[@]}" &
pid=$!
trap 'kill -TERM "$pid"; wait "$pid"; exit' INT TERM
code=0
wait "$pid" || code=$?

if [[ $code == 5 && $INPUT_FAIL_ON_WAITING == false ]]; then
  code=0
fi
exit "$code"
