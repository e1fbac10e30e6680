# A merged pull request with labels such as backport-1.36 gets a pull request that adds it to
# those lines.
name: Backport

on:
  pull_request_target:
    types: [closed, labeled]
    branches: [main]

permissions:
  contents: write
  pull-requests: write

concurrency: backport-${{ github.event.pull_request.number }}

jobs:
  backport:
    if: >-
      github.event.pull_request.merged &&
      contains(join(github.event.pull_request.labels.*.name), 'backport-') &&
      (github.event.action == 'closed' || startsWith(github.event.label.name, 'backport-'))
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      GH_TOKEN: ${{ github.token }}
      NUMBER: ${{ github.event.pull_request.number }}
      LABELS: ${{ toJSON(github.event.pull_request.labels.*.name) }}
    steps:
      # Only code that is merged is checked out, since this job can write.
      - uses: actions/checkout@v5
        with:
          ref: main
          fetch-depth: 0
      - uses: actions/setup-go@v6
        with:
          go-version-file: cluster-autoscaler/go.mod
          cache-dependency-path: "*/go.sum"
      - name: Pick
        run: |
          make series
          mapfile -t targets < <(jq -r '.[] | select(test("^backport-[0-9.]+$")) | "--onto=patches/" + ltrimstr("backport-")' <<<"$LABELS")
          bin/series pick "#$NUMBER" "${targets[@]}" -o markdown >"$RUNNER_TEMP/report.md" 2> >(tee "$RUNNER_TEMP/log" >&2)
          make versions
      - name: Say why it failed
        if: failure()
        run: |
          { echo; tail -n 20 "$RUNNER_TEMP/log" | sed 's/^/    /'; } >>"$RUNNER_TEMP/report.md"
          gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/report.md"
      - name: Propose
        run: scripts/propose.sh "backport/$NUMBER" "Backport pull request $NUMBER" "$RUNNER_TEMP/report.md"
