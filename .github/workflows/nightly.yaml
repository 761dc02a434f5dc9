# What is too slow for a pull request: whole matrices, many random seeds, and a kill at every write.
name: Nightly

on:
  workflow_dispatch:
  schedule:
    - cron: "43 1 * * *"

permissions:
  contents: read

jobs:
  test-long:
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - name: Keep the lab's tools
        uses: actions/cache@v4
        with:
          path: ~/.cache/fluxstrap-lab
          key: lab-${{ runner.os }}-${{ hashFiles('Makefile', 'lab/tools/**', 'lab/release/**') }}
      - run: make test-long
