# API keys, as the SHA-256 of each secret. Edit this file by hand or with
# "cupo keys"; a running server takes up the change by itself.
keys:
  - {id: rotated, account: acme, sha256: d8f732e61ad1343c549997e4fa3c9955916524534fe592d01c51cc54410ed3ba, policies: [api], expires: "2101-06-01", previous: [{sha256: 5bdd5bd55af8696d32ee37e12518a6679023880e78daa823bac0eb0c43de92cb, until: "2027-01-03T17:26:20Z"}], limits: {api.key: 120, api.writes: unlimited}}
  - {id: gone, revoked: true}
  - {id: imported, account: globex, sha256: 03c3f0e50b854e4cdcf38a50f8db81a37ef5d178887930a8710526a8a21c1f5d}
