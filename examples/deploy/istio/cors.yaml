# If browsers call the API, copy corsPolicy into its VirtualService.
# Applying this file as it is would replace a VirtualService of the same name.
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: api, namespace: default}
spec:
  hosts: [api.example.com]
  gateways: [api]
  http:
    - route:
        - destination: {host: api, port: {number: 8080}}
      corsPolicy:
        allowOrigins: [{exact: "https://app.example.com"}]
        allowMethods: [GET, POST, PUT, PATCH, DELETE]
        allowHeaders: [authorization, content-type, idempotency-key, x-api-key]
        exposeHeaders: [ratelimit-limit, ratelimit-remaining, ratelimit-reset, ratelimit-policy, retry-after, x-request-id]
