# For the repository that Flux follows, as .github/workflows/flux.yaml. See ci.md.
name: Flux

on:
  pull_request:
  push:
    branches: [main]
    paths: [fluxstrap.yaml, "clusters/**"]

permissions:
  contents: read

env:
  RELEASE: v0.1.0 # of fluxstrap

jobs:
  check:
    # It needs no secrets and no cluster, so it also runs for a pull request from a fork.
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # check reads the base commit, and the messages of all commits since
      - uses: fluxstrap/fluxstrap@v0.1.0
        with:
          version: ${{ env.RELEASE }}
          command: check

  install:
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    # Keep this job's secrets in an environment that only main may use.
    environment: clusters
    concurrency: flux-install
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: flux
        uses: fluxstrap/fluxstrap@v0.1.0
        with:
          version: ${{ env.RELEASE }}
          config: fluxstrap.yaml
          # Where main is protected. The merge of that request runs this job again, which finishes the install.
          args: --pull-request
          app-id: ${{ vars.FLUX_APP_ID }}
          app-private-key: ${{ secrets.FLUX_APP_PRIVATE_KEY }}
          kubeconfig: ${{ secrets.KUBECONFIG }}
      - if: steps.flux.outputs.outcome == 'waiting'
        run: echo "Merge $URL to finish the install."
        env:
          URL: ${{ steps.flux.outputs.pull-request-url }}
