# Checks every request at the ingress gateway. If the gateway serves more than
# the API, exempt the rest with notHosts, so that a forgotten host is refused
# rather than open.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: cupo, namespace: istio-system}
spec:
  selector:
    matchLabels: {istio: ingressgateway}
  action: CUSTOM
  provider: {name: cupo}
  rules:
    - to:
        - operation:
            # Exact paths only: /healthz* would let /healthz/..;/orders by.
            notPaths: [/healthz]
---
# Two things that Istio has no setting for.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {name: cupo, namespace: istio-system}
spec:
  workloadSelector:
    labels: {istio: ingressgateway}
  configPatches:
    # Drop a client's own x-cupo-* headers, on exempt paths too. A VirtualService
    # can't: it removes headers after the check, and so would remove cupo's.
    - applyTo: NETWORK_FILTER
      match: &http
        context: GATEWAY
        listener:
          filterChain:
            filter: {name: envoy.filters.network.http_connection_manager}
      patch:
        operation: MERGE
        value:
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
            always_set_request_id_in_response: true
            early_header_mutation_extensions:
              - name: drop-forged-identity
                typed_config:
                  "@type": type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
                  mutations:
                    - remove_on_match:
                        key_matcher:
                          safe_regex: {regex: "x[-_]cupo[-_].*"}
    # Istio applies a route's corsPolicy after the check, so a preflight would get
    # a 401, and a browser could read no 401 or 429. Apply it before as well.
    - applyTo: HTTP_FILTER
      match: *http
      patch:
        operation: INSERT_FIRST
        value:
          name: envoy.filters.http.cors
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors
---
# Your API's route. Leave corsPolicy out if no browser calls it.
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
