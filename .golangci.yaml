version: "2"

linters:
  default: standard
  enable: [depguard, errorlint, forbidigo, gochecknoinits, gocritic, misspell, nolintlint, revive, unconvert, unparam]
  settings:
    misspell:
      ignore-rules: [initialise]
    forbidigo:
      forbid:
        - pattern: ^(fmt\.Print.*|println|os\.Exit)$
          msg: only report prints, and only main exits
    # The layers of docs/architecture.md. Each may import those below it, and stages do not import one another.
    depguard:
      rules:
        base:
          files: ["**/internal/config/**", "**/internal/finding/**", "**/internal/flux/**", "**/internal/secret/**"]
          list-mode: lax
          deny: &internal [{pkg: github.com/fluxstrap/fluxstrap/internal, desc: it is not below this package's layer}]
          allow:
            - &config github.com/fluxstrap/fluxstrap/internal/config
            - &finding github.com/fluxstrap/fluxstrap/internal/finding
            - &flux github.com/fluxstrap/fluxstrap/internal/flux
            - &secret github.com/fluxstrap/fluxstrap/internal/secret
        edges:
          files: ["**/internal/cluster/**", "**/internal/gitrepo/**", "**/internal/forge/**", "**/internal/release/**"]
          list-mode: lax
          deny: *internal
          allow: [*config, *finding, *flux, *secret]
        knowledge:
          files: ["**/internal/facts/**", "**/internal/render/**", "**/internal/scan/**", "**/internal/placement/**"]
          deny:
            - &app {pkg: github.com/fluxstrap/fluxstrap/internal/app, desc: it is not below this package's layer}
            - &report {pkg: github.com/fluxstrap/fluxstrap/internal/report, desc: it is not below this package's layer}
            - &preflight {pkg: github.com/fluxstrap/fluxstrap/internal/preflight, desc: only app and report use a stage}
            - &bootstrap {pkg: github.com/fluxstrap/fluxstrap/internal/bootstrap, desc: only app and report use a stage}
            - &verify {pkg: github.com/fluxstrap/fluxstrap/internal/verify, desc: only app and report use a stage}
            - &teardown {pkg: github.com/fluxstrap/fluxstrap/internal/teardown, desc: only app and report use a stage}
            - &review {pkg: github.com/fluxstrap/fluxstrap/internal/review, desc: only app and report use a stage}
            - {pkg: github.com/fluxstrap/fluxstrap/internal/plan, desc: knowledge does not decide}
            - {pkg: github.com/fluxstrap/fluxstrap/internal/sizing, desc: knowledge does not decide}
            - {pkg: github.com/fluxstrap/fluxstrap/internal/creds, desc: knowledge does not decide}
            - {pkg: github.com/fluxstrap/fluxstrap/internal/diagnose, desc: knowledge does not decide}
        decisions-and-stages:
          files:
            - "**/internal/plan/**"
            - "**/internal/sizing/**"
            - "**/internal/creds/**"
            - "**/internal/diagnose/**"
            - "**/internal/preflight/**"
            - "**/internal/bootstrap/**"
            - "**/internal/verify/**"
            - "**/internal/teardown/**"
            - "**/internal/review/**"
          deny: [*app, *report, *preflight, *bootstrap, *verify, *teardown, *review]
  exclusions:
    rules:
      - {linters: [forbidigo], path: (^|/)(main|main_test)\.go$}

formatters:
  enable: [gofumpt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
