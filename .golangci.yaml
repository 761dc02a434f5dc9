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
    # The layers of docs/development/architecture.md, from the lowest. A folder may import itself and the folders before it.
    depguard:
      rules:
        base:
          files: ["**/internal/base/**", "!$test"]
          list-mode: lax
          deny: &above [{pkg: github.com/fluxstrap/fluxstrap/internal, desc: it is in a higher layer}]
          allow: [&base github.com/fluxstrap/fluxstrap/internal/base]
        config:
          files: ["**/internal/config/**", "!$test"]
          list-mode: lax
          deny: *above
          allow: [*base, &config github.com/fluxstrap/fluxstrap/internal/config]
        clients:
          files: ["**/internal/clients/**", "!$test"]
          list-mode: lax
          deny: *above
          allow: [*base, *config, &clients github.com/fluxstrap/fluxstrap/internal/clients]
        manifests:
          files: ["**/internal/manifests/**", "!$test"]
          list-mode: lax
          deny: *above
          allow: [*base, *config, *clients, &manifests github.com/fluxstrap/fluxstrap/internal/manifests]
        sizing:
          files: ["**/internal/sizing/**", "!$test"]
          list-mode: lax
          deny: *above
          allow: [*base, *config, *clients, *manifests, &sizing github.com/fluxstrap/fluxstrap/internal/sizing]
        state:
          files: ["**/internal/state/**", "!$test"]
          list-mode: lax
          deny: *above
          allow: [*base, *config, *clients, *manifests, *sizing,
            &state github.com/fluxstrap/fluxstrap/internal/state]
        model:
          files: ["**/internal/model/**", "!$test"]
          list-mode: lax
          deny: *above
          allow: [*base, *config, *clients, *manifests, *sizing, *state,
            &model github.com/fluxstrap/fluxstrap/internal/model]
        creds:
          files: ["**/internal/creds/**", "!$test"]
          list-mode: lax
          deny: *above
          allow: [*base, *config, *clients, *manifests, *sizing, *state, *model,
            &creds github.com/fluxstrap/fluxstrap/internal/creds]
        desire:
          files: ["**/internal/desire/**", "!$test"]
          list-mode: lax
          deny: *above
          allow: [*base, *config, *clients, *manifests, *sizing, *state, *model, *creds,
            &desire github.com/fluxstrap/fluxstrap/internal/desire]
        step:
          files: ["**/internal/step/**", "!$test"]
          list-mode: lax
          deny: *above
          allow: [*base, *config, *clients, *manifests, *sizing, *state, *model, *creds, *desire,
            &step github.com/fluxstrap/fluxstrap/internal/step]
        plan:
          files: ["**/internal/plan/**", "!$test"]
          list-mode: lax
          deny: *above
          allow: [*base, *config, *clients, *manifests, *sizing, *state, *model, *creds, *desire, *step,
            &plan github.com/fluxstrap/fluxstrap/internal/plan]
        preflight:
          files: ["**/internal/preflight/**", "!$test"]
          list-mode: lax
          deny: *above
          allow: [*base, *config, *clients, *manifests, *sizing, *state, *model, *creds, *desire, *step, *plan,
            &preflight github.com/fluxstrap/fluxstrap/internal/preflight]
        verify:
          files: ["**/internal/verify/**", "!$test"]
          list-mode: lax
          deny: *above
          allow: [*base, *config, *clients, *manifests, *sizing, *state, *model, *creds, *desire, *step, *plan, *preflight,
            &verify github.com/fluxstrap/fluxstrap/internal/verify]
        decisions:
          files:
            - "!$test"
            - "**/internal/manifests/**"
            - "**/internal/sizing/**"
            - "**/internal/state/**"
            - "**/internal/model/**"
            - "**/internal/creds/**"
            - "**/internal/desire/**"
            - "**/internal/plan/**"
            - "**/internal/preflight/**"
          deny:
            - {pkg: github.com/fluxstrap/fluxstrap/internal/clients$, desc: &pure a decision reads only the State and its own small interfaces}
            - {pkg: github.com/fluxstrap/fluxstrap/internal/clients/cluster, desc: *pure}
            - {pkg: github.com/fluxstrap/fluxstrap/internal/clients/release, desc: *pure}
            - {pkg: net/http, desc: *pure}
            - {pkg: os/exec, desc: *pure}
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
