name: Rebase the release lines

on:
  workflow_dispatch:
    inputs:
      commit:
        description: The commit of main to move the lines to
        default: main

permissions:
  contents: write
  pull-requests: write

concurrency: rebase-lines

jobs:
  rebase:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      GH_TOKEN: ${{ github.token }}
      ONTO: ${{ inputs.commit }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: main
          fetch-depth: 0
      - uses: actions/setup-go@v6
        with:
          go-version-file: cluster-autoscaler/go.mod
          cache-dependency-path: "*/go.sum"
      - run: scripts/rebase.sh "$ONTO"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: rebase
          path: dist/
      - run: scripts/propose.sh rebase-lines "Rebase the release lines" dist/rebase.md
