name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-latest
    outputs:
      lines: ${{ steps.list.outputs.lines }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # A line's base is an older commit.
      - uses: actions/setup-go@v6
        with:
          go-version-file: cluster-autoscaler/go.mod
          cache-dependency-path: "*/go.sum"
      - run: make check-lines
      - id: list
        run: echo "lines=$(make -s list-lines | jq -Rc 'split(" ") + ["main"]')" >>"$GITHUB_OUTPUT"

  build:
    needs: list
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: read
      id-token: write # cosign signs with this workflow's identity.
    strategy:
      matrix:
        line: ${{ fromJSON(needs.list.outputs.lines) }}
    env:
      RELEASE_LINE: ${{ matrix.line }}
      # Set this repository variable, as REGISTRY/NAME, to push the images too.
      REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # A line's base is an older commit.
      - uses: actions/setup-go@v6
        with:
          go-version-file: cluster-autoscaler/go.mod
          cache-dependency-path: "*/go.sum"
      - run: make vulncheck LINE="$RELEASE_LINE"
      - run: make test LINE="$RELEASE_LINE"
      - run: make dist LINE="$RELEASE_LINE" VERSION="$GITHUB_REF_NAME" ARCH=amd64,arm64
      - run: make sbom VERSION="$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: release-${{ matrix.line }}
          path: dist/${{ github.ref_name }}-k8s*/*
          if-no-files-found: error
      - if: env.REPOSITORY != ''
        uses: sigstore/cosign-installer@v4.0.0
      - if: env.REPOSITORY != ''
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        shell: bash # With pipefail.
        run: |
          docker login "${REPOSITORY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          make push LINE="$RELEASE_LINE" VERSION="$GITHUB_REF_NAME" ARCH=amd64,arm64 IMAGE="$REPOSITORY" | tee pushed.txt
          cosign sign --yes "$REPOSITORY@$(grep -oE 'sha256:[0-9a-f]{64}' pushed.txt | tail -n 1)"

  plugin:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: cluster-autoscaler/go.mod
          cache-dependency-path: "*/go.sum"
      - run: make plugin VERSION="$GITHUB_REF_NAME" PLUGIN_HOME="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - run: make sbom VERSION="$GITHUB_REF_NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: release-plugin
          path: dist/plugin/*.*
          if-no-files-found: error

  publish:
    needs: [build, plugin]
    runs-on: ubuntu-latest
    permissions:
      contents: write
      id-token: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: release
          merge-multiple: true
      - uses: sigstore/cosign-installer@v4.0.0
      - name: Sign one list of the checksums of all files
        working-directory: release
        run: |
          sums=$(sha256sum -- *)
          echo "$sums" >SHA256SUMS
          cosign sign-blob --yes --bundle SHA256SUMS.sigstore.json SHA256SUMS
      - run: find release -type f -print0 | xargs -0 gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes
