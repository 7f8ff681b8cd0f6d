keys:
  - {id: plain, sha256: 2d2421e24683bcd46829e8050d13755bc434ad4cd202930ad9480ebea50a2d6e}
  - {id: planned, account: acme, sha256: a815868e9a2da2469fe84c436cdf903d4b2478e2036590c11e2654dabfc4f093}
  - id: full
    account: acme
    sha256: 5692b31fd4a24ce5218cf8554ffcb498a0a153b07bc627e220790290e614b86f
    previous: [{sha256: 780c9fc52644c705bcaf6f1216534dc16cf03663afd2f7c0639fb5c9cefd894e, until: 2100-01-01T12:00:00Z}]
    limits: {api.key: 120, api.writes: unlimited, api.search: {limit: 5, burst: 8}}
    policies: [api]
    expires: 2101-06-01
  - {id: barred, sha256: f017ee771a754b261d979b6e3e59f3684a9c9ae427d94702d903f9b0579e76b6, limits: {api.key: 0}}
  - {id: old, revoked: true}
accounts:
  acme: {plan: pro, limits: {api.account: 9000}}
