name: CI

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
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
      - run: .ci/run
