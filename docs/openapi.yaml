openapi: 3.1.0
info:
  title: Settle
  version: "1"
  description: Values, invalidations and live updates. Any node answers for any aggregate of the fleet. http.md is the manual.
servers:
  - url: http://127.0.0.1:8470
security:
  - token: []

paths:
  /v1/invalidations:
    post:
      operationId: invalidate
      summary: Send invalidations. If one is not valid, none is sent.
      parameters:
        - {name: traceparent, in: header, description: For the events that have none., schema: {type: string}}
      requestBody:
        required: true
        description: At most 4 MiB.
        content:
          application/json:
            example: {aggregate: board, key: "42", reason: solve}
            schema:
              oneOf:
                - $ref: "#/components/schemas/Invalidation"
                - {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/Invalidation"}}
      responses:
        "202":
          description: Accepted, with a receipt for each, in order.
          content:
            application/json:
              schema:
                type: object
                required: [receipts]
                properties:
                  receipts: {type: array, items: {type: string}}
        default: &problem {$ref: "#/components/responses/Problem"}

  /v1/values/{aggregate}/{key}:
    parameters:
      - &aggregate {$ref: "#/components/parameters/aggregate"}
      - &key {$ref: "#/components/parameters/key"}
    get:
      operationId: getValue
      summary: Read a value. A miss waits for the rebuild.
      security: &readers [{}, {token: []}, {grant: []}, {grantInQuery: []}]
      parameters: &readParameters
        - {name: after, in: query, description: Wait for a value built after this receipt's invalidation., schema: {type: string}}
        - {name: fresh, in: query, description: Wait for all invalidations so far. Needs a credential., schema: {type: boolean}}
        - {name: settled, in: query, description: Wait for every change that has committed. Needs a credential., schema: {type: boolean}}
        - {name: wait, in: query, description: "The longest wait, with its unit, up to 5m.", schema: {type: string, default: 10s}}
        - {name: If-None-Match, in: header, schema: {type: string}}
      responses: &readResponses
        "200":
          description: The value's bytes, with the content type that its handler gave.
          headers: &valueHeaders
            ETag: {schema: {type: string}}
            Settle-Version: {schema: {type: integer, format: int64}}
            Settle-Built-At: {schema: {type: string, format: date-time}}
            Settle-Stale: {description: An invalidation waits for its rebuild., schema: {type: boolean}}
          content:
            "*/*": {}
        "304": {description: The version is the one in If-None-Match., headers: *valueHeaders}
        default: *problem
  /v1/values/{aggregate}:
    parameters: [*aggregate]
    get: {operationId: getKeylessValue, summary: Read the empty key., security: *readers, parameters: *readParameters, responses: *readResponses}
  /v1/values:
    post:
      operationId: getValues
      summary: Read many values. Each has its own result, and its own access check.
      security: *readers
      parameters:
        - {name: fresh, in: query, schema: {type: boolean}}
        - {name: settled, in: query, schema: {type: boolean}}
        - {name: wait, in: query, schema: {type: string, default: 10s}}
      requestBody:
        required: true
        content:
          application/json:
            example: {keys: [board/42]}
            schema:
              type: object
              required: [keys]
              properties:
                keys: {description: AGG/KEY., type: array, maxItems: 1000, items: {type: string}}
      responses:
        "200":
          description: An entry for each key, in order.
          content:
            application/json:
              schema:
                type: object
                required: [values]
                properties:
                  values: {type: array, items: {$ref: "#/components/schemas/ListedValue"}}
        default: *problem

  /v1/watch:
    get:
      operationId: watch
      summary: Follow named keys, or an aggregate's keys under a prefix, as server-sent events.
      security: *readers
      parameters:
        - {name: key, in: query, description: AGG/KEY., example: [board/42], schema: {type: array, maxItems: 256, items: {type: string}}}
        - {name: aggregate, in: query, description: In place of key., schema: {type: string}}
        - {name: prefix, in: query, description: "With aggregate, only the keys that begin with this.", schema: {type: string}}
        - {name: values, in: query, description: Add each version's value., schema: {type: boolean}}
        - {name: Last-Event-ID, in: header, description: Where the watch resumes., schema: {type: string}}
      responses:
        "200":
          description: >-
            Events named "rebuilt", whose data is a Notification, and "reset".
            On a passing fault the stream has only a comment and "retry:".
          content:
            text/event-stream: {}
        default: *problem
    post:
      operationId: watchMany
      summary: Follow many keys and prefixes on one stream.
      security: *readers
      parameters:
        - {name: key, in: query, description: "AGG/KEY, added to the body's keys.", schema: {type: array, items: {type: string}}}
        - {name: values, in: query, description: Add each version's value., schema: {type: boolean}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                keys: {description: AGG/KEY., type: array, maxItems: 10000, items: {type: string}}
                prefixes: {description: AGG/PREFIX., type: array, maxItems: 100, items: {type: string}}
                versions: {description: "By key, the version that the caller holds.", type: object, additionalProperties: {type: integer}}
                cursors: {description: "By prefix, the cursor to resume from.", type: object, additionalProperties: {type: string}}
      responses:
        "200":
          description: >-
            The events of GET, and also "refused" for each entry that is left out, and "ready".
            The events of a prefix have the id N/CURSOR, where N is its place in prefixes.
          content:
            text/event-stream: {}
        default: *problem

  /v1/settle.js:
    get:
      operationId: getModule
      summary: The JavaScript client, as an ES module.
      security: []
      responses:
        "200": {description: The module., content: {text/javascript: {}}}

  /v1/status:
    get:
      operationId: getStatus
      summary: The fleet's workers, aggregates, routes and outboxes.
      responses:
        "200":
          description: What "settle status --json" prints.
          content:
            application/json:
              schema:
                type: object
                required: [namespace, workers, aggregates, routes, outboxes]
                properties:
                  namespace: {type: string}
                  warnings: &lines {type: array, items: {type: string}}
                  workers: &workers {type: array, items: {type: object, required: [id, host, pid, slots, started_at, seen_at, aggregates]}}
                  lost_workers: *workers
                  aggregates:
                    type: array
                    items:
                      type: object
                      required: [name, workers, paused, keys, backlog, pending, runnable, running, failing, rejected, oldest_wait_seconds, last_error]
                      properties:
                        health: {enum: [unreadable, read_only, no_worker, paused, breaker_open, unproved, failing, warning, working, settled]}
                        warnings: *lines
                        lanes: {type: object, description: The keys that are due., required: [awaited, events, retries, bulk, tenants]}
                        unretried:
                          type: array
                          description: The last failed rebuilds that no event asked for.
                          items: {type: object, required: [key, error, failed_at]}
                        audit: {type: object, required: [results]}
                        waste:
                          type: object
                          description: The rebuilds of the last hour or two that changed nothing, and what caused most of them.
                          required: [rebuilds, unchanged, cause, by_cause]
                  routes: &feeds
                    type: array
                    items:
                      type: object
                      required: [name, lag, oldest_wait_seconds]
                      properties:
                        error: {type: string}
                        gaps: *lines
                        warnings: *lines
                        down: {type: boolean, description: No process runs it.}
                        lag_unknown: {type: boolean, description: Nobody can measure its lag now.}
                  outboxes: *feeds
        default: *problem

  /v1/inspect/{aggregate}/{key}:
    parameters: [*aggregate, *key]
    get:
      operationId: inspect
      summary: Why a key is stale, and until when.
      description: >-
        For a name that a browser or a proxy would resolve, such as `..`, ask `/v1/inspect/?aggregate=AGG&key=KEY`.
        `/v1/failing/?aggregate=AGG` works likewise.
      responses: &inspectResponses
        "200":
          description: The key's state.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Inspection"}
        default: *problem
  /v1/inspect/{aggregate}:
    parameters: [*aggregate]
    get: {operationId: inspectKeyless, summary: Inspect the empty key., responses: *inspectResponses}

  /v1/failing/{aggregate}:
    parameters: [*aggregate]
    get:
      operationId: listFailing
      summary: The keys whose last rebuild failed.
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 20}}
      responses:
        "200":
          description: A page of them, and how many there are.
          content:
            application/json:
              schema:
                type: object
                required: [total, items]
                properties:
                  total: {type: integer}
                  items: {type: array, items: {$ref: "#/components/schemas/Inspection"}}
        default: *problem

  /healthz:
    get:
      operationId: live
      summary: The process answers.
      security: []
      responses:
        "200": {description: It does., content: {text/plain: {}}}
  /readyz:
    get:
      operationId: ready
      summary: Redis answers and events flow.
      security: []
      responses:
        "200": {description: They do., content: {text/plain: {}}}
        default: *problem
  /metrics:
    get:
      operationId: getMetrics
      summary: Prometheus metrics.
      responses:
        "200": {description: The text format., content: {text/plain: {}}}
        default: *problem
  /:
    get:
      operationId: getDashboard
      summary: The dashboard.
      security: [{token: []}, {password: []}]
      responses:
        "200": {description: The page., content: {text/html: {}}}
        default: *problem

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: SETTLE_TOKEN.}
    password: {type: http, scheme: basic, description: "Any name, and SETTLE_TOKEN as the password. Not for POST."}
    grant: {type: http, scheme: bearer, bearerFormat: JWT, description: "HS256, with the claims exp, keys and prefixes."}
    grantInQuery: {type: apiKey, in: query, name: grant}

  parameters:
    aggregate: {name: aggregate, in: path, required: true, example: board, schema: {$ref: "#/components/schemas/Aggregate"}}
    key: {name: key, in: path, required: true, example: "42", description: "Up to 512 bytes of UTF-8, slashes included.", schema: {type: string}}

  responses:
    Problem:
      description: An error, as RFC 9457 writes it.
      content:
        application/problem+json:
          schema: {$ref: "#/components/schemas/Problem"}

  schemas:
    Aggregate: {type: string, pattern: "^[A-Za-z0-9_.-]{1,64}$"}
    Invalidation:
      type: object
      description: Give at most one of key, prefix, tag and all. A tag with no aggregate reaches every aggregate.
      anyOf: [{required: [aggregate]}, {required: [tag]}]
      properties:
        aggregate: {$ref: "#/components/schemas/Aggregate"}
        key: {type: [string, integer]}
        prefix: {type: [string, integer]}
        tag: {type: [string, integer]}
        all: {type: boolean}
        reason: {type: string, description: Cut at 256 bytes.}
        now: {type: boolean, description: Skip the debounce and any retry delay.}
        traceparent: {type: string}
    ListedValue:
      type: object
      required: [aggregate, key, status]
      properties:
        aggregate: {type: string}
        key: {type: string}
        status: {type: integer, description: That which a read of it alone would have.}
        version: {type: integer, format: int64}
        built_at: {type: string, format: date-time}
        stale: {type: boolean}
        content_type: {type: string}
        value: {description: "JSON as it is, other text as a string."}
        value_base64: {type: string, description: In place of a value that is not UTF-8.}
        error: {$ref: "#/components/schemas/Problem"}
    Notification:
      type: object
      required: [aggregate, key, version, built_at, absent, reason, events]
      properties:
        aggregate: {type: string}
        key: {type: string}
        version: {type: integer, format: int64}
        built_at: {type: string, format: date-time}
        absent: {type: boolean}
        reason: {type: string}
        events: {type: integer}
        value: {description: "With values=true: JSON as it is, anything else as a string."}
        value_encoding: {const: base64, description: Set if the value is not UTF-8.}
    Inspection:
      type: object
      required: [aggregate, key, state, detail, now, stale, backlog]
      properties:
        aggregate: {type: string}
        key: {type: string}
        state: {enum: [fresh, overdue, missing, debouncing, cooldown, capped, running, retrying, parked, dormant, paused, no_worker]}
        detail: {type: string, description: The state in words.}
        now: &time {type: string, format: date-time}
        until: *time
        until_what: {type: string, description: "What happens at `until`, in words."}
        capped_by: {type: string}
        lane: {type: string}
        worker: {type: string}
        stale: {type: boolean}
        stale_since: *time
        events: {type: integer}
        reason: {type: string}
        backlog: {type: integer}
        failures: {type: integer}
        error: {type: string}
        failed_at: *time
        version: {type: integer, format: int64}
        built_at: *time
        refresh_at: *time
        expires_at: *time
        tags: {type: array, items: {type: string}}
    Problem:
      type: object
      required: [type, title, status, detail]
      properties:
        type:
          enum:
            - urn:settle:invalid
            - urn:settle:unauthorized
            - urn:settle:forbidden
            - urn:settle:absent
            - urn:settle:unknown-aggregate
            - urn:settle:no-route
            - urn:settle:method
            - urn:settle:too-large
            - urn:settle:too-many-requested
            - urn:settle:rebuild-failed
            - urn:settle:unavailable
            - urn:settle:no-worker
            - urn:settle:not-replicated
            - urn:settle:unsettled
            - urn:settle:timeout
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
