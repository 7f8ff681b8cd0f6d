# Needs Envoy Gateway 1.8 or later. The Gateway and the HTTPRoute are yours; both
# are called "api" here. Where either has a policy of one of these kinds already,
# add to that one: of two on the same target, only the older takes effect.
# Of two made in the same second, the first by name does: hence "zz", so that yours wins.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata: {name: zz-cupo, namespace: default}
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: api}
  # Without this, the route would lose the Gateway's SecurityPolicy, allow-lists included.
  mergeType: StrategicMerge
  extAuth:
    grpc:
      # A route has only one extAuth. If the Gateway has its own, `backendRefs`
      # here would switch that off; this older spelling gives way to it.
      backendRef: {name: cupo, namespace: cupo, port: 9191}
      backendSettings:
        # At the default of 1,024, a burst gets 503s.
        circuitBreaker: {maxParallelRequests: 100000, maxPendingRequests: 100000}
    # The defaults are ten seconds, then a 403, which clients don't retry.
    timeout: 1s
    statusOnError: 503
    # Failing open would skip the key check too.
    failOpen: false
    # To name this route's policy, rather than leave it to cupo.yaml:
    # contextExtensions: [{name: policy, type: Value, value: api}]
  # If browsers call the API, and the Gateway's policy has no `cors` (these lists would replace its own):
  # cors:
  #   allowOrigins: ["https://app.example.com"]
  #   allowMethods: [GET, POST, PUT, PATCH, DELETE]
  #   allowHeaders: [authorization, content-type, idempotency-key, x-api-key]
  #   exposeHeaders: [ratelimit-limit, ratelimit-remaining, ratelimit-reset, ratelimit-policy, retry-after, x-request-id]
---
# Drops a client's own x-cupo-* headers, on unchecked routes too. An HTTPRoute
# can't: it removes headers after the check, and so would remove cupo's.
# Policies of this kind never merge, so a listener's own needs these `headers` too.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: ClientTrafficPolicy
metadata: {name: zz-cupo, namespace: default}
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: Gateway, name: api}
  headers:
    earlyRequestHeaders:
      removeOnMatch:
        - {type: RegularExpression, value: "x[-_]cupo[-_].*"}
---
# Lets the SecurityPolicy refer to a Service of another namespace.
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {name: cupo, namespace: cupo}
spec:
  from:
    - {group: gateway.envoyproxy.io, kind: SecurityPolicy, namespace: default}
  to:
    - {group: "", kind: Service, name: cupo}
