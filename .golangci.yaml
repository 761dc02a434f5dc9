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
    # The layers of docs/architecture.md. A package may import only the layers below its own.
    depguard:
      rules:
        base:
          files:
            - "**/internal/config/**"
            - "**/internal/finding/**"
            - "**/internal/flux/**"
            - "**/internal/kube/**"
            - "**/internal/secret/**"
          list-mode: lax
          deny: &internal [{pkg: github.com/fluxstrap/fluxstrap/internal, desc: it is not below this package's layer}]
          allow:
            - &config github.com/fluxstrap/fluxstrap/internal/config
            - &finding github.com/fluxstrap/fluxstrap/internal/finding
            - &flux github.com/fluxstrap/fluxstrap/internal/flux
            - &kube github.com/fluxstrap/fluxstrap/internal/kube
            - &secret github.com/fluxstrap/fluxstrap/internal/secret
        outside-systems:
          files:
            - "**/internal/cluster/**"
            - "**/internal/forge/**"
            - "**/internal/gitrepo/**"
            - "**/internal/hostretry/**"
            - "**/internal/release/**"
            - "**/internal/worktree/**"
          list-mode: lax
          deny: *internal
          allow:
            - *config
            - *finding
            - *flux
            - *kube
            - *secret
            - github.com/fluxstrap/fluxstrap/internal/forge
            - github.com/fluxstrap/fluxstrap/internal/hostretry
        decisions:
          files:
            - "!$test"
            - "**/internal/check/**"
            - "**/internal/creds/**"
            - "**/internal/impact/**"
            - "**/internal/operator/**"
            - "**/internal/placement/**"
            - "**/internal/plan/**"
            - "**/internal/preflight/**"
            - "**/internal/prereq/**"
            - "**/internal/render/**"
            - "**/internal/scan/**"
            - "**/internal/sizing/**"
            - "**/internal/startup/**"
            - "**/internal/state/**"
            - "**/internal/upgrade/**"
          deny:
            - {pkg: github.com/fluxstrap/fluxstrap/internal/clients, desc: &pure a decision reads only State and plan.Reader}
            - {pkg: github.com/fluxstrap/fluxstrap/internal/cluster, desc: *pure}
            - {pkg: github.com/fluxstrap/fluxstrap/internal/observe, desc: *pure}
            - {pkg: github.com/fluxstrap/fluxstrap/internal/release, desc: *pure}
            - {pkg: net/http, desc: *pure}
            - {pkg: os/exec, desc: *pure}
        below-the-commands:
          files: ["**/internal/**", "!**/internal/app/**", "!$test"]
          deny:
            - {pkg: github.com/fluxstrap/fluxstrap/internal/app, desc: only main runs a command}
            - {pkg: github.com/fluxstrap/fluxstrap/internal/bootstrap, desc: &top only app uses this package}
            - {pkg: github.com/fluxstrap/fluxstrap/internal/observe, desc: *top}
            - {pkg: github.com/fluxstrap/fluxstrap/internal/preflight, desc: *top}
            - {pkg: github.com/fluxstrap/fluxstrap/internal/report, desc: *top}
            - {pkg: github.com/fluxstrap/fluxstrap/internal/review, desc: *top}
        product:
          files: ["!$test"]
          deny: [{pkg: github.com/fluxstrap/fluxstrap/internal/fixture, desc: it is for tests only}]
  exclusions:
    rules:
      - {linters: [forbidigo], path: (^|/)(main|main_test)\.go$}

formatters:
  enable: [gofumpt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
