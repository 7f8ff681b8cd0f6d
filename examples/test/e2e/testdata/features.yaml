# A policy for each feature, at the path of its name. There is no default.
trusted_hops: 1
plans:
  pro: {plans.key: 4, plans.account: 40, bucket.key: {limit: 1, burst: 6}}
policies:
  plans:
    match: {paths: [/plans/**]}
    algorithm: first-request
    headers: [ietf]
    limits:
      - {name: key, per: key, limit: 2, window: 1h}
      - {name: account, per: account, limit: 20, window: 1h}
  shared:
    match: {paths: [/shared/**]}
    algorithm: first-request
    limits:
      - {name: key, per: key, limit: 5, window: 1h}
      - {name: account, per: account, limit: 10, window: 2h}
  matches:
    match: {paths: [/matches/**]}
    algorithm: first-request
    limits:
      - {name: all, per: key, limit: 1000, window: 1h}
      - {name: deletes, per: key, limit: 10, window: 1h, match: {methods: [DELETE]}}
      - {name: paid, per: key, limit: 50, window: 1h, match: {paths: [/matches/paid/**]}}
      - {name: beta, per: key, limit: 30, window: 1h, match: {headers: {x-version: beta}}}
  partners:
    match: {hosts: [partners.example.com], paths: [/matches/**]}
    priority: 1
    limits: [{name: key, per: key, limit: 77, window: 1h, algorithm: sliding}]
  costs:
    match: {paths: [/costs/**]}
    algorithm: first-request
    headers: [ietf]
    limits:
      - {name: calls, per: key, limit: 100, window: 1h}
      - {name: points, per: key, limit: 25, window: 1h}
    costs:
      - {match: {paths: [/costs/export]}, cost: 10, limits: [points]}
      - {match: {paths: [/costs/quota]}, cost: 0}
      - {match: {paths: [/costs/export, /costs/batch]}, cost: 2}
  subjects:
    match: {paths: [/subjects/**]}
    algorithm: first-request
    limits:
      - {name: header, per: "header:x-user", limit: 2, window: 1h, match: {paths: [/subjects/header]}}
      - {name: order, per: [account, "param:id"], limit: 2, window: 1h, match: {paths: ["/subjects/orders/{id}"]}}
      - {name: method, per: [key, method], limit: 2, window: 1h, match: {paths: [/subjects/method]}}
      - {name: global, per: global, limit: 2, window: 1h, match: {paths: [/subjects/global]}}
  unrelated:
    match: {paths: [/unrelated/**]}
    algorithm: first-request
    limits:
      - {name: key, per: key, limit: 5, window: 1h}
      - {name: ip, per: ip, limit: 8, window: 1h}
  login:
    match: {paths: [/login]}
    auth: none
    algorithm: sliding
    limits:
      - {name: ip, per: ip, limit: 2, window: 1h, overrides: {203.0.113.0/25: unlimited, 203.0.113.200: 0, 203.0.113.201: 3}}
  open:
    match: {paths: [/open/**]}
    anonymous: guests
    limits: [{name: key, per: key, limit: 100, window: 1h, algorithm: first-request}]
  guests:
    auth: none
    limits: [{name: ip, per: ip, limit: 2, window: 1h, algorithm: first-request}]
  sources:
    match: {paths: [/sources/**]}
    key_from: ["header:x-token", basic]
    strip_key: true
    limits: [{name: key, per: key, limit: 100, window: 1h, algorithm: first-request}]
  dialects:
    match: {paths: [/dialects/**]}
    algorithm: first-request
    headers: [ratelimit, ietf, x-ratelimit]
    report: first
    extra_headers: {x-ratelimit-resource: "{name}"}
    limits:
      - {name: hour, per: key, limit: 3, window: 1h}
      - {name: day, per: key, limit: 2, window: 24h, message: 'Only {limit} "a day"'}
    rejected: {why: "{message}", wait: "{retry_after}", text: "{retry_after} s", id: "{request_id}"}
    unauthorized: {who: [are, you]}
  trial:
    match: {paths: [/trial/**]}
    algorithm: first-request
    headers: [ratelimit, ietf]
    limits:
      - {name: planned, per: key, limit: 2, window: 1h, shadow: true}
      - {name: key, per: key, limit: 4, window: 1h}
  dry:
    match: {paths: [/dry/**]}
    shadow: true
    limits: [{name: key, per: key, limit: 2, window: 1h, algorithm: first-request}]
  bucket:
    match: {paths: [/bucket/**]}
    headers: [ratelimit, ietf]
    limits: [{name: key, per: key, limit: 10, window: 10h, algorithm: bucket, burst: 3}]
  brief:
    match: {paths: [/brief/**]}
    limits:
      - {name: first-request, per: key, limit: 2, window: 2s, algorithm: first-request, match: {paths: [/brief/first-request]}}
      - {name: sliding, per: key, limit: 2, window: 2s, algorithm: sliding, match: {paths: [/brief/sliding]}}
      - {name: calendar, per: key, limit: 2, window: 2s, algorithm: calendar, match: {paths: [/brief/calendar]}}
      - {name: bucket, per: key, limit: 2, window: 3s, algorithm: bucket, match: {paths: [/brief/bucket]}}
      - {name: second, per: key, limit: 1, window: 1s, algorithm: first-request, match: {paths: [/brief/second]}}
  slides:
    match: {paths: [/slides/**]}
    limits: [{name: key, per: key, limit: 2, window: 6s, algorithm: sliding}]
  long:
    match: {paths: [/long/**]}
    limits:
      - {name: day, per: key, limit: 1, window: 1d, algorithm: calendar, timezone: America/Bogota, match: {paths: [/long/day]}}
      - {name: week, per: key, limit: 1, window: 1w, algorithm: calendar, timezone: Europe/Madrid, match: {paths: [/long/week]}}
      - {name: month, per: key, limit: 1, window: 1mo, algorithm: calendar, timezone: Australia/Sydney, match: {paths: [/long/month]}}
      - {name: days31, per: key, limit: 1, window: 31d, algorithm: first-request, match: {paths: [/long/days31]}}
