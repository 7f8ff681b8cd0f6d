default: api
policies:
  api:
    algorithm: first-request
    limits:
      - {name: key, per: key, limit: 300, window: 1m, message: "Superaste {limit} peticiones …"}
      - {name: account, per: account, limit: 600, window: 1m}
      - {name: writes, per: key, limit: 60, window: 1m, match: {methods: [POST, PATCH]}}
      - {name: search, per: key, limit: 10, window: 1s, algorithm: bucket, burst: 50, match: {paths: [/search/**]}}
      - {name: order, per: [account, param:id], limit: 5, window: 1m, match: {paths: ["/orders/{id}"]}, shadow: true}
      - {name: day, per: account, limit: 100000, window: 1d, algorithm: calendar, timezone: America/Bogota}
    costs:
      - {match: {paths: [/export]}, cost: 10, limits: [day]}
      - {match: {paths: [/quota]}, cost: 0}
    headers: [ratelimit]
    extra_headers: {x-ratelimit-resource: "{name}"}
    report: first
    rejected:
      error: {code: RATE_LIMITED, message: "{message}", retry_after: "{retry_after}", request_id: "req_{request_id}"}
    unauthorized: {error: Unauthorized}
    forbidden: {error: Forbidden}
    key_from: [header:x-api-key, bearer]
    strip_key: false
    anonymous: guests
    on_store_error: local
    shadow: false
  guests:
    auth: none
    limits: [{name: ip, per: ip, limit: 60, window: 1h, algorithm: first-request}]
  login:
    auth: none
    match: {hosts: [api.example.com], paths: [/login], headers: {content-type: "*"}}
    priority: 1
    algorithm: sliding
    limits:
      - {name: ip, per: ip, limit: 5, window: 1m, overrides: {10.0.0.0/8: unlimited, 192.0.2.7: 0}}
plans:
  pro: {api.key: 3000, api.account: 6000, api.search: {limit: 100, burst: 500}}
trusted_hops: 0
trusted_proxies: [10.0.0.0/8]
encoded_slashes: keep
allow_preflight: true
lookup: {url: "http://127.0.0.1:8081/keys", send: sha256, ttl: 30s, stale: 1h, timeout: 100ms}
