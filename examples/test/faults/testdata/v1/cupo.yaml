default: api
policies:
  api:
    algorithm: first-request
    limits:
      - {name: key, per: key, limit: 300, window: 1h, message: "No more than {limit}"}
      - {name: account, per: account, limit: 600, window: 1h, algorithm: sliding}
      - {name: writes, per: key, limit: 1, window: 1h, match: {methods: [POST]}, message: "Only {limit} write"}
      - {name: search, per: key, limit: 10, window: 1d, algorithm: bucket, burst: 50, match: {paths: [/search/**]}}
      - {name: order, per: [account, param:id], limit: 1, window: 1h, match: {paths: ["/orders/{id}"]}, shadow: true}
      - {name: month, per: account, limit: 100000, window: 1mo, algorithm: calendar, timezone: Asia/Kolkata}
    costs:
      - {match: {paths: [/export]}, cost: 10, limits: [key]}
      - {match: {paths: [/quota]}, cost: 0}
    headers: [ratelimit, ietf]
    extra_headers: {x-resource: "{name}"}
    report: tightest
    rejected: {why: "{message}"}
    unauthorized: {why: who}
    forbidden: {why: barred}
    key_from: [header:x-api-key, basic]
    strip_key: true
    anonymous: guests
    on_store_error: deny
  guests:
    auth: none
    algorithm: first-request
    limits:
      - {name: ip, per: ip, limit: 60, window: 1h, overrides: {198.51.100.0/24: 7, 192.0.2.7: 0}}
  login:
    auth: none
    match: {hosts: [api.example.com], paths: [/login], methods: [POST], headers: {x-app: [web]}}
    priority: 1
    algorithm: calendar
    limits: [{name: monthly, per: global, limit: 5, window: 1mo, timezone: Asia/Kolkata}]
    headers: [x-ratelimit, policy]
    on_store_error: allow
  trial:
    auth: none
    match: {paths: [/login]}
    algorithm: sliding
    limits: [{name: agent, per: [header:user-agent, method], limit: 1, window: 1w}]
    shadow: true
plans:
  pro: {api.key: 400, api.search: {limit: 20, burst: 70}}
trusted_hops: 1
allow_preflight: true
lookup: {url: "http://127.0.0.1:8081/keys", token_file: lookup.token, send: secret, ttl: 45s, stale: 2h, timeout: 150ms}
