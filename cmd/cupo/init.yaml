# cupo's policies. Changes take effect while it runs; `cupo check` finds faults first.
default: api
policies:
  api:
    algorithm: first-request  # or sliding, calendar or bucket
    limits:
      - {name: key, per: key, limit: 60, window: 1m}
      - {name: account, per: account, limit: 600, window: 1m}
      - {name: writes, per: key, limit: 20, window: 1m, match: {methods: [POST, PUT, PATCH, DELETE]}}

  # The /reports route in envoy.yaml names this policy.
  calendar:
    algorithm: calendar
    limits:
      - {name: day, per: account, limit: 100, window: 1d}

# An account in keys.yaml chooses its plan.
plans:
  pro: {api.key: 600, api.account: 6000}
