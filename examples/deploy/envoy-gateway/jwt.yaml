# Limits each JWT user of your HTTPRoute "app". Apply it beside attach.yaml.
#
# Envoy Gateway asks cupo before it verifies the token, which would put all users
# on one counter. This turns the two around, once your Gateway's spec has:
#
#   infrastructure:
#     parametersRef: {group: gateway.envoyproxy.io, kind: EnvoyProxy, name: cupo}
#
# If the Gateway names an EnvoyProxy already, add filterOrder to that one instead.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata: {name: cupo, namespace: default}
spec:
  # Without this, the Gateway would lose the settings of its GatewayClass's EnvoyProxy.
  mergeType: StrategicMerge
  filterOrder:
    - {name: envoy.filters.http.ext_authz, after: envoy.filters.http.jwt_authn}
---
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata: {name: zz-cupo-users, namespace: default}
spec:
  targetRefs:
    - {group: gateway.networking.k8s.io, kind: HTTPRoute, name: app}
  mergeType: StrategicMerge
  # If the Gateway's policy verifies tokens already, leave this out, as it would
  # replace that one's providers, and add claimToHeaders there.
  jwt:
    providers:
      - name: login
        issuer: https://login.example.com
        audiences: [api]
        remoteJWKS: {uri: "https://login.example.com/.well-known/jwks.json"}
        claimToHeaders: [{claim: sub, header: x-cupo-user}]
  # As in attach.yaml, but under the policy `users` of cupo.yaml.
  extAuth:
    grpc:
      backendRef: {name: cupo, namespace: cupo, port: 9191}
      backendSettings:
        circuitBreaker: {maxParallelRequests: 100000, maxPendingRequests: 100000}
    timeout: 1s
    statusOnError: 503
    failOpen: false
    contextExtensions: [{name: policy, type: Value, value: users}]
