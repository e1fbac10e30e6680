name: Release lines

on:
  push:
    branches: [main]
  pull_request:
    paths: ["patches/**", "scripts/**", "mk/**", Makefile, VERSIONS.md]

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-latest
    outputs:
      lines: ${{ steps.list.outputs.lines }}
    steps:
      - uses: actions/checkout@v5
      - id: list
        run: echo "lines=$(make -s list-lines | jq -Rc 'split(" ")')" >>"$GITHUB_OUTPUT"

  test:
    needs: list
    if: needs.list.outputs.lines != '[]'
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        line: ${{ fromJSON(needs.list.outputs.lines) }}
    env:
      RELEASE_LINE: ${{ matrix.line }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # A line's base is an older commit.
      - uses: actions/setup-go@v6
        with:
          go-version-file: cluster-autoscaler/go.mod
          cache-dependency-path: patches/${{ matrix.line }}/*
      - run: make build test LINE="$RELEASE_LINE"
