# The primary rate limits that GitHub publishes for its REST API:
# https://docs.github.com/en/rest/using-the-rest-api/rate-limits-for-the-rest-api
# https://docs.github.com/en/rest/search/search
#
# A user is an account, and each of their tokens is a key of that account.
default: users
policies:
  users:
    anonymous: guests
    key_from: [bearer, basic]
    algorithm: first-request
    limits:
      - {name: code_search, per: account, limit: 10, window: 1m, match: {paths: [/search/code]}}
      - {name: search, per: account, limit: 30, window: 1m, match: {paths: [/search/**]}}
      - {name: core, per: account, limit: 5000, window: 1h}
    # Each request draws on one of the three, and asking about them is free.
    # The headers describe the one that it draws on.
    costs:
      - {match: {paths: [/search/code]}, cost: 0, limits: [search]}
      - {match: {paths: [/search/**, /rate_limit]}, cost: 0, limits: [core]}
    headers: [x-ratelimit]
    extra_headers: &extra {x-ratelimit-used: "{used}", x-ratelimit-resource: "{name}"}
    rejected: &rejected {message: API rate limit exceeded}
    unauthorized: {message: Bad credentials}

  guests:
    auth: none
    algorithm: first-request
    limits:
      - {name: code_search, per: ip, limit: 0, window: 1m, match: {paths: [/search/code]}}  # needs a token
      - {name: search, per: ip, limit: 10, window: 1m, match: {paths: [/search/**]}}
      - {name: core, per: ip, limit: 60, window: 1h}
    costs:
      - {match: {paths: [/search/**, /rate_limit]}, cost: 0, limits: [core]}
    headers: [x-ratelimit]
    extra_headers: *extra
    rejected: *rejected
    forbidden: {message: Requires authentication}

plans:
  enterprise: {users.core: 15000}  # apps that an Enterprise Cloud organization owns
