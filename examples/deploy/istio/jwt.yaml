# Limits each JWT user of /app. Apply it beside attach.yaml.
#
# Istio asks cupo before a RequestAuthentication verifies the token, which would
# put all users on one counter. It can't reorder the two, so this verifies the
# token ahead of the check. Your own RequestAuthentication still runs afterwards.
apiVersion: v1
kind: List
items:
  - apiVersion: networking.istio.io/v1alpha3
    kind: EnvoyFilter
    metadata: {name: cupo-users, namespace: istio-system}
    spec:
      workloadSelector:
        labels: {istio: ingressgateway}
      configPatches: &patches
        - applyTo: HTTP_FILTER
          match:
            context: GATEWAY
            listener:
              filterChain:
                filter:
                  name: envoy.filters.network.http_connection_manager
                  subFilter: {name: envoy.filters.http.ext_authz}
          patch:
            operation: INSERT_BEFORE
            value:
              name: cupo-users
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
                providers:
                  login:
                    issuer: https://login.example.com
                    audiences: [api]
                    remote_jwks:
                      http_uri: {uri: "https://login.example.com/.well-known/jwks.json", cluster: cupo-login, timeout: 5s}
                    claim_to_headers: [{claim_name: sub, header_name: x-cupo-user}]
                    # Your own policies need the token too.
                    forward: true
                bypass_cors_preflight: true
                rules:
                  - match: {path_separated_prefix: /app}
                    requires: {provider_name: login}
        # Where Envoy fetches the login service's keys.
        - applyTo: CLUSTER
          match: {context: GATEWAY}
          patch:
            operation: ADD
            value:
              name: cupo-login
              type: LOGICAL_DNS
              dns_lookup_family: V4_PREFERRED
              connect_timeout: 5s
              load_assignment:
                cluster_name: cupo-login
                endpoints:
                  - lb_endpoints:
                      - endpoint: {address: {socket_address: {address: login.example.com, port_value: 443}}}
              transport_socket:
                name: envoy.transport_sockets.tls
                typed_config:
                  "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
                  sni: login.example.com
                  common_tls_context:
                    validation_context:
                      trusted_ca: {filename: /etc/ssl/certs/ca-certificates.crt}
                      match_typed_subject_alt_names: [{san_type: DNS, matcher: {exact: login.example.com}}]

  - apiVersion: networking.istio.io/v1alpha3
    kind: EnvoyFilter
    metadata: {name: cupo-users-ingress, namespace: istio-system}
    spec:
      workloadSelector:
        labels: {istio: ingress}
      configPatches: *patches
