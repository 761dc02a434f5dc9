# What the lab cannot show: a real kubelet, Flux's published manifests and images, and pod networking.
name: End to end on kind

on:
  workflow_dispatch:
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        way: [api, url] # see gitea.sh
    env:
      CGO_ENABLED: "0"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: go install ./cmd/fluxstrap
      - name: Start the cluster
        run: go run sigs.k8s.io/kind@v0.30.0 create cluster --wait 3m
      - name: Start Gitea where both the runner and the pods reach it
        run: |
          address=$(docker inspect --format '{{.NetworkSettings.Networks.kind.Gateway}}' kind-control-plane)
          PATH="$(cd lab && go run ./cmd/conda gitea 1.25.5):$PATH"
          .github/kind/gitea.sh "$address" "$RUNNER_TEMP/gitea" "$WAY" >> "$GITHUB_ENV"
        env:
          WAY: ${{ matrix.way }}

      - name: Install
        uses: ./
        with:
          args: --profile=full
          fail-on-waiting: "true"
      - run: fluxstrap verify --all
      - run: fluxstrap doctor
      - name: A second run has nothing to do
        run: fluxstrap install --dry-run --exit-code
      - run: fluxstrap uninstall --yes

      - if: failure()
        run: |
          kubectl get pods,gitrepositories,kustomizations --all-namespaces || true
          tail -n 100 "$RUNNER_TEMP/gitea/gitea.log"
