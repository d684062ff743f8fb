# All that CI does is in .ci/run, so that it can be run anywhere.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache-dependency-path: '**/go.sum'
      # Without helm on PATH, .ci/run would need micromamba. It gets promtool from apt.
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0
      - run: .ci/run
