version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gochecknoglobals, gochecknoinits, gocritic, misspell, nilerr, nolintlint, unconvert, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [predication]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, golines]
  settings:
    golines:
      max-len: 120
      reformat-tags: false
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
run:
  allow-parallel-runners: true
