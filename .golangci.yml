version: "2"
run:
  tests: true
  build-tags: [cdk, rie, terraform]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, gosec, lll, misspell, nilerr, noctx, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    errcheck:
      exclude-functions: [(io.ReadCloser).Close]
    gosec:
      # Jitter and simulations need no secure random numbers.
      excludes: [G404]
    lll:
      line-length: 140
      tab-width: 1
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # Tests and tools start processes and open files that they name themselves.
      - path: (_test\.go|^bench/|^internal/testbed/)
        linters: [gosec]
      # Tests read better with the test bed's verbs unqualified.
      - path: _test\.go
        text: dot.imports|should not use dot imports
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
