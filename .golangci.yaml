version: "2"
linters:
  default: standard
  enable: [errorlint, nolintlint, revive, unconvert]
  # `make vet` runs it, from Go's own cache.
  disable: [govet]
  exclusions:
    presets: [std-error-handling]
    rules:
      # The scenes read as sentences without a prefix on every word.
      - path: _test\.go
        text: dot.imports
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
