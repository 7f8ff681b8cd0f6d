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
    limits: &million [{name: key, per: key, limit: 1000000, window: 1h}]
    costs: *quota
  roomy-deny: {algorithm: first-request, limits: *million, costs: *quota, on_store_error: deny}
  three-hundred:
    algorithm: first-request
    limits: [{name: key, per: key, limit: 300, window: 1h}]
    costs: *quota
  three-thousand:
    algorithm: first-request
    limits: [{name: key, per: key, limit: 3000, window: 1h}]
  # One for each algorithm, with a window too long to turn or refill.
  first-request:
    algorithm: first-request
    limits: &year [{name: key, per: key, limit: 60, window: 360d}]
    costs: *quota
  calendar: {algorithm: calendar, limits: *year, costs: *quota}
  sliding: {algorithm: sliding, limits: *year, costs: *quota}
  bucket: {algorithm: bucket, limits: *year, costs: *quota}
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
  three-items:
    algorithm: first-request
    limits:
      - {name: key, per: key, limit: 60, window: 1h}
      - {name: address, per: ip, limit: 60, window: 1h}
      - {name: everyone, per: global, limit: 60, window: 1h}
    costs: *quota
  guests:
    auth: none
    algorithm: first-request
    limits: [{name: client, per: "header:x-client", limit: 60, window: 1h}]
