default: api
policies:
  api:
    algorithm: first-request
    limits:
      - {name: key, per: key, limit: 5, window: 1m}
plans:
  free: {api.key: 5}
  pro: {api.key: 300}
lookup: {url: "http://127.0.0.1:8081/keys", token_file: lookup.token, ttl: 30s, timeout: 100ms}
