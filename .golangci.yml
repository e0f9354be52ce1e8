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
      rules:
        leaves:
          files: ["${config-path}/internal/{text,spelling,script,budget,wake,flight,recent,embedded,dashboard,sqltext,pgtree}/*.go", "${config-path}/js/*.go", "!$test"]
          <<: &order
            list-mode: lax
            deny:
              - pkg: github.com/settle/settle/
                desc: imports run down the order in .golangci.yml
        event:
          files: ["${config-path}/{event,internal/database}/*.go", "!$test"]
          <<: *order
          allow:
            - &text github.com/settle/settle/internal/base/text$
            - &wake github.com/settle/settle/internal/base/wake$
            - &flight github.com/settle/settle/internal/base/flight$
            - &embedded github.com/settle/settle/internal/base/embedded$
            - &sqltext github.com/settle/settle/internal/database/sqltext$
            - &dashboard github.com/settle/settle/internal/dashboard$
        wire:
          files: ["${config-path}/{internal/base/wire,internal/base/template,internal/base/keyspace}/*.go", "!$test"]
          <<: *order
          allow: [
            &event github.com/settle/settle/event$,
            &database github.com/settle/settle/internal/database$,
            *text, *wake, *flight, *embedded, *dashboard]
        lease:
          files: ["${config-path}/internal/{lease,keyform}/*.go", "!$test"]
          <<: *order
          allow: [
            &script github.com/settle/settle/internal/store/script$,
            &wire github.com/settle/settle/internal/base/wire$,
            &template github.com/settle/settle/internal/base/template$,
            &keyspace github.com/settle/settle/internal/base/keyspace$,
            *event, *text, *wake, *flight, *embedded, *database, *dashboard]
        store:
          files: ["${config-path}/{internal/store,lockmgr,internal/capture/follow,internal/capture/trigger,internal/capture/lookup}/*.go", "!$test"]
          <<: *order
          allow: [
            &lease github.com/settle/settle/internal/store/lease$,
            &keyform github.com/settle/settle/internal/capture/keyform$,
            &pgtree github.com/settle/settle/internal/capture/follow/pgtree$,
            *sqltext,
            *script, *wire, *template, *keyspace, *event, *text, *wake, *flight, *embedded, *database, *dashboard]
        barrier:
          files: ["${config-path}/internal/proof/*.go", "!$test"]
          <<: *order
          allow: [
            &store github.com/settle/settle/internal/store$,
            *wake, *flight]
        client:
          files: ["${config-path}/{client,handlers}/*.go", "!$test"]
          <<: *order
          allow: [
            &budget github.com/settle/settle/internal/base/budget$,
            &barrier github.com/settle/settle/internal/proof$,
            *store, *keyform, *sqltext,
            &lockmgr github.com/settle/settle/lockmgr$,
            *lease, *wire, *template, *keyspace, *event, *text, *wake, *flight, *embedded, *database,
            *dashboard]
        admin:
          files: ["${config-path}/{internal/ops,client/audit,client/cache,client/keep,client/outbox}/*.go", "!$test"]
          <<: *order
          allow: [
            &client github.com/settle/settle/client$,
            &handlers github.com/settle/settle/handlers$,
            &spelling github.com/settle/settle/internal/base/spelling$,
            &recent github.com/settle/settle/internal/base/recent$,
            *barrier,
            *store, *lockmgr, *lease, *wire, *template, *keyspace, *event, *text, *wake, *flight, *embedded,
            *database, *dashboard]
        worker:
          files: ["${config-path}/{worker,worker/routes}/*.go", "!$test"]
          <<: *order
          allow: [
            &admin github.com/settle/settle/internal/ops$,
            &cache github.com/settle/settle/client/cache$,
            &outbox github.com/settle/settle/client/outbox$,
            &audit github.com/settle/settle/client/audit$,
            *barrier, *keyform,
            *client, *handlers, *budget, *store, *lockmgr, *lease, *wire, *template, *keyspace, *event, *text, *wake,
            *flight, *embedded, *database, *dashboard]
        workertest:
          files: ["${config-path}/worker/workertest/*.go", "!$test"]
          <<: *order
          allow: [
            &worker github.com/settle/settle/worker$,
            &routes github.com/settle/settle/worker/routes$,
            *admin, *cache, *outbox, *client, *handlers, *store, *lockmgr, *lease, *wire, *template, *keyspace,
            *event, *text, *wake, *flight, *embedded, *database, *dashboard]
        server:
          files: ["${config-path}/{config,server,internal/outbox}/*.go", "!$test"]
          <<: *order
          allow: [
            &workertest github.com/settle/settle/worker/workertest$,
            &follow github.com/settle/settle/internal/capture/follow$,
            &trigger github.com/settle/settle/internal/capture/trigger$,
            &keep github.com/settle/settle/client/keep$,
            &js github.com/settle/settle/js$,
            &lookup github.com/settle/settle/internal/capture/lookup$,
            *barrier, *keyform, *sqltext, *recent,
            *worker, *routes, *admin, *cache, *outbox, *client, *handlers, *store, *lockmgr, *lease, *spelling,
            *wire, *template, *keyspace, *event, *text, *wake, *flight, *embedded, *database, *dashboard]
        telemetry:
          files: ["${config-path}/internal/telemetry/*.go", "!$test"]
          <<: *order
          allow: [
            &config github.com/settle/settle/config$,
            &server github.com/settle/settle/server$,
            &relay github.com/settle/settle/internal/outbox$,
            *workertest, *worker, *routes, *admin, *cache, *outbox, *client, *handlers, *store,
            *lockmgr, *lease, *wire, *template, *keyspace, *event, *text, *wake, *flight, *embedded, *database,
            *dashboard]
        daemon:
          files: ["${config-path}/internal/daemon/*.go", "!$test"]
          <<: *order
          allow: [
            &telemetry github.com/settle/settle/internal/telemetry$,
            *follow, *trigger, *lookup, *sqltext,
            *config, *server, *relay, *workertest, *worker, *routes, *admin, *cache, *outbox,
            *client, *handlers, *store, *lockmgr, *lease, *wire, *template, *keyspace, *event, *text, *wake,
            *flight, *embedded, *database, *dashboard]
        demo:
          files: ["${config-path}/internal/demo/*.go", "!$test"]
          <<: *order
          allow: [
            &daemon github.com/settle/settle/internal/daemon$, *js,
            *telemetry, *config, *server, *relay, *workertest, *worker, *routes, *admin, *cache,
            *outbox, *client, *handlers, *store, *lockmgr, *lease, *wire, *template, *keyspace, *event, *text,
            *wake, *flight, *embedded, *database, *dashboard]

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
