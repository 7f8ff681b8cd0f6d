# What `cupo serve` enforces when it has no --config.
default: tiered
policies:
  tiered: &tiered
    algorithm: first-request
    report: first
    limits:
      - name: key
        per: key
        limit: 300
        window: 1m
        message: Superaste {limit} peticiones por minuto con esta key. Espera y reintenta.
      - name: account
        per: account
        limit: 600
        window: 1m
        message: Superaste {limit} peticiones por minuto con esta cuenta. Espera y reintenta.
      - name: writes
        per: key
        limit: 60
        window: 1m
        match: {methods: [POST, PATCH]}
        message: Superaste {limit} escrituras por minuto con esta key. Espera y reintenta.
    rejected:
      error: {code: RATE_LIMITED, message: "{message}", retry_after: "{retry_after}", request_id: "req_{request_id}"}
    unauthorized:
      error: {code: UNAUTHORIZED, message: Falta la API key o no es válida., request_id: "req_{request_id}"}
    forbidden:
      error: {code: FORBIDDEN, message: Esta key no tiene acceso a este recurso., request_id: "req_{request_id}"}

  sliding:
    <<: *tiered
    algorithm: sliding

  calendar:
    algorithm: calendar
    report: first
    limits:
      - {name: key, per: key, limit: 60, window: 1m}
    headers: [ratelimit, policy]
