# Each test picks a policy by its name. A path ending in /quota reads a count and spends nothing.
default: local
policies:
  local:
    algorithm: first-request
    limits: &sixty [{name: key, per: key, limit: 60, window: 1h}]
    costs: &quota [{match: {paths: ["/*/quota"]}, cost: 0}]
  allow: {algorithm: first-request, limits: *sixty, costs: *quota, on_store_error: allow}
  deny: {algorithm: first-request, limits: *sixty, costs: *quota, on_store_error: deny}
  roomy:
    algorithm: first-request
    limits: [{name: key, per: key, limit: 1000000, window: 1h}]
    costs: *quota
  second:
    algorithm: first-request
    limits: [{name: key, per: key, limit: 3, window: 1s}]
  brief:
    algorithm: first-request
    limits: [{name: key, per: key, limit: 3, window: 2s}]
  two-items:
    report: first
    algorithm: first-request
    limits:
      - {name: key, per: key, limit: 60, window: 1h}
      - {name: everyone, per: global, limit: 400, window: 1h}
    costs: *quota
  guests:
    auth: none
    algorithm: first-request
    limits: [{name: client, per: "header:x-client", limit: 60, window: 1h}]
