name: Vulnerabilities

# The database changes without a commit, so this runs by the clock and does not hold up unrelated changes.
on:
  schedule:
    - cron: "17 5 * * *"
  pull_request:
    paths: ["cluster-autoscaler/go.mod", "cluster-autoscaler/go.sum"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  govulncheck:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: cluster-autoscaler/go.mod
          cache-dependency-path: "*/go.sum"
      - run: make vulncheck
