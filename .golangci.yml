version: "2"

run:
  # Also lint what only `make check-release` compiles.
  build-tags: [release]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
    - zerologlint

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

    # The import order, from the bottom up. A rule's packages may import only those of
    # the rules before it, and so not each other. Tests and cmd/settle may import anything.
    depguard:
      # Each floor may import itself and the floors before it.
      rules:
        event:
          files: ["${config-path}/event/*.go", "!$test"]
          <<: &order
            list-mode: lax
            deny:
              - pkg: github.com/settle/settle/
                desc: imports run down the order in .golangci.yml
          allow: [
            &event github.com/settle/settle/event$]
        base:
          files: ["${config-path}/internal/base/**", "!$test"]
          <<: *order
          allow: [
            *event,
            &base github.com/settle/settle/internal/base/]
        database:
          files: ["${config-path}/internal/database/**", "!$test"]
          <<: *order
          allow: [
            *event, *base,
            &database github.com/settle/settle/internal/database]
        state:
          files: ["${config-path}/internal/state/*.go", "!$test"]
          <<: *order
          allow: [
            *event, *base, *database,
            &state github.com/settle/settle/internal/state$]
        store:
          files: ["${config-path}/internal/store/**", "!$test"]
          <<: *order
          allow: [
            *event, *base, *database, *state,
            &store github.com/settle/settle/internal/store]
        proof:
          files: ["${config-path}/internal/proof/*.go", "!$test"]
          <<: *order
          allow: [
            *event, *base, *database, *state, *store,
            &proof github.com/settle/settle/internal/proof$]
        capture:
          files: ["${config-path}/internal/capture/**", "!$test"]
          <<: *order
          allow: [
            *event, *base, *database, *state, *store, *proof,
            &capture github.com/settle/settle/internal/capture/]
        ops:
          files: ["${config-path}/internal/ops/*.go", "!$test"]
          <<: *order
          allow: [
            *event, *base, *database, *state, *store, *proof, *capture,
            &ops github.com/settle/settle/internal/ops$]
        client:
          files: ["${config-path}/{client,handlers,lockmgr}/**", "!$test"]
          <<: *order
          allow: [
            *event, *base, *database, *state, *store, *proof, *capture, *ops,
            &client github.com/settle/settle/client,
            &handlers github.com/settle/settle/handlers$,
            &lockmgr github.com/settle/settle/lockmgr$]
        worker:
          files: ["${config-path}/{config,server,worker}/**", "!$test"]
          <<: *order
          allow: [
            *event, *base, *database, *state, *store, *proof, *capture, *ops, *client, *handlers, *lockmgr,
            &config github.com/settle/settle/config$,
            &server github.com/settle/settle/server$,
            &worker github.com/settle/settle/worker,
            &js github.com/settle/settle/js$,
            &dashboard github.com/settle/settle/internal/dashboard$]
        daemon:
          files: ["${config-path}/{daemon,internal/parts,internal/telemetry}/**", "!$test"]
          <<: *order
          allow: [
            *event, *base, *database, *state, *store, *proof, *capture, *ops, *client, *handlers, *lockmgr, *config, *server, *worker, *js, *dashboard,
            &daemon github.com/settle/settle/daemon$,
            &parts github.com/settle/settle/internal/parts$,
            &telemetry github.com/settle/settle/internal/telemetry$]

  exclusions:
    presets: [std-error-handling, common-false-positives]
    rules:
      # The doc comments of public packages are the manual. Internal ones comment where it helps.
      - path: ^(internal|cmd|test|bench|examples)/
        linters: [revive]
        text: "^exported: .*should have comment"
      - path: _test\.go$
        linters: [revive]
        text: ^(unused-parameter|context-as-argument)
      - path: _test\.go$
        linters: [bodyclose]

formatters:
  enable: [gofmt, gci]
  settings:
    gci:
      sections: [standard, default, prefix(github.com/settle/settle)]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
