# The first release reads this file too. Between them, the policies put counters in every kind
# of item. Each reply describes a limit of 60, and a path ending in /quota spends nothing.
default: local
policies:
  local:
    algorithm: first-request
    limits: &key [{name: key, per: key, limit: 60, window: 1h}]
    costs: &quota [{match: {paths: ["/*/quota"]}, cost: 0}]
  deny: {algorithm: first-request, limits: *key, costs: *quota, on_store_error: deny}
  roomy-deny:
    algorithm: first-request
    limits:
      - {name: key, per: key, limit: 1000000, window: 1h}
      # The two releases count these differently, which must not affect the first.
      - {name: low, per: key, limit: 100, window: 1h, shadow: true}
      - {name: high, per: key, limit: 5000, window: 1h, shadow: true}
    costs: *quota
    on_store_error: deny
  first-request:
    algorithm: first-request
    limits: &tiers
      - {name: key, per: key, limit: 60, window: 360d}
      - {name: account, per: account, limit: 1000, window: 360d}
    costs: *quota
  calendar: {algorithm: calendar, limits: *tiers, costs: *quota}
  sliding: {algorithm: sliding, limits: *tiers, costs: *quota}
  bucket: {algorithm: bucket, limits: *tiers, costs: *quota}
  account:
    algorithm: first-request
    limits: [{name: account, per: account, limit: 60, window: 30m}]
    costs: *quota
  shadowed:
    algorithm: first-request
    limits:
      - {name: key, per: key, limit: 60, window: 30m}
      - {name: account, per: account, limit: 5, window: 30m, shadow: true}
    costs: *quota
  key-and-header:
    algorithm: first-request
    limits: [{name: agent, per: [key, "header:user-agent"], limit: 60, window: 1d}]
    costs: *quota
  address:
    algorithm: first-request
    limits: [{name: address, per: ip, limit: 60, window: 1d}]
    costs: *quota
  header:
    algorithm: first-request
    limits: [{name: agent, per: "header:user-agent", limit: 60, window: 1d}]
    costs: *quota
  global:
    algorithm: first-request
    limits: [{name: everyone, per: global, limit: 60, window: 1d}]
    costs: *quota
