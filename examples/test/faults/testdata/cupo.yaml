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
    limits: [{name: key, per: key, limit: 300, window: 30d}]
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
  once:
    algorithm: first-request
    limits:
      - {name: key, per: key, limit: 1, window: 30m}
      - {name: account, per: account, limit: 1000000, window: 30m}
  wide:
    algorithm: sliding
    limits:
      - {name: key, per: key, limit: 300, window: 30d}
      - {name: account, per: account, limit: 1000000, window: 30d, algorithm: first-request}
  # These two have several limits, so that fewer subjects fill a megabyte.
  per-key:
    algorithm: sliding
    limits:
      - {name: a, per: key, limit: 60, window: 10m}
      - {name: b, per: key, limit: 60, window: 20m}
      - {name: c, per: key, limit: 60, window: 30m}
      - {name: d, per: key, limit: 60, window: 40m}
      - {name: e, per: key, limit: 60, window: 50m}
  per-device:
    algorithm: sliding
    limits:
      - {name: a, per: &device [key, "header:x-device"], limit: 60, window: 10m}
      - {name: b, per: *device, limit: 60, window: 20m}
      - {name: c, per: *device, limit: 60, window: 30m}
      - {name: d, per: *device, limit: 60, window: 40m}
      - {name: e, per: *device, limit: 60, window: 50m}
  shadowed-deny:
    algorithm: first-request
    on_store_error: deny
    limits:
      - {name: key, per: key, limit: 60, window: 1h}
      - {name: everyone, per: global, limit: 5, window: 1h, shadow: true}
  guests:
    auth: none
    algorithm: first-request
    limits: [{name: client, per: "header:x-client", limit: 60, window: 1h}]
