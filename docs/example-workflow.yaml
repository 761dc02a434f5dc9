# For the repository that Flux follows, as .github/workflows/flux.yaml. See ci.md.
name: Flux

on:
  pull_request:
    paths: [fluxstrap.yaml, "clusters/**"]
  push:
    branches: [main]
    paths: [fluxstrap.yaml, "clusters/**"]

permissions:
  contents: read

env:
  RELEASE: v0.1.0 # of fluxstrap

jobs:
  plan:
    # A pull request from a fork gets no secrets, and so no cluster.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # It runs with the job's own token, which can only read.
      - uses: fluxstrap/fluxstrap@v0.1.0
        with:
          version: ${{ env.RELEASE }}
          config: fluxstrap.yaml
          args: |
            --pull-request
            --dry-run
          kubeconfig: ${{ secrets.PLAN_KUBECONFIG }}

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
