# What a user of Envoy Gateway has before attaching cupo.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: eg}
spec: {controllerName: gateway.envoyproxy.io/gatewayclass-controller}
---
apiVersion: v1
kind: Namespace
metadata: {name: default}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: api, namespace: default}
spec:
  gatewayClassName: eg
  listeners: [{name: http, protocol: HTTP, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: api, namespace: default}
spec:
  parentRefs: [{name: api}]
  rules: [{backendRefs: [{name: api, port: 8080}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: app, namespace: default}
spec:
  parentRefs: [{name: api}]
  rules: [{matches: [{path: {value: /app}}], backendRefs: [{name: api, port: 8080}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: health, namespace: default}
spec:
  parentRefs: [{name: api}]
  rules: [{matches: [{path: {type: Exact, value: /healthz}}], backendRefs: [{name: api, port: 8080}]}]
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: default}
spec: {clusterIP: 127.0.0.1, ports: [{port: 8080, protocol: TCP}]}
---
# An authorization server of the user's own. Like the API, the test gives it a stand-in by its port.
apiVersion: v1
kind: Service
metadata: {name: authz, namespace: default}
spec: {clusterIP: 127.0.0.1, ports: [{port: 9000, protocol: TCP}]}
