# Checks every request at the ingress gateway. istioctl labels its pods
# `istio: ingressgateway`, and the gateway chart's usual release `istio: ingress`.
# A selector takes only one label, so each resource is here twice. From Istio's
# root namespace, they reach a gateway in any namespace.
apiVersion: v1
kind: List
items:
  - apiVersion: security.istio.io/v1
    kind: AuthorizationPolicy
    metadata: {name: cupo, namespace: istio-system}
    spec:
      selector:
        matchLabels: {istio: ingressgateway}
      action: CUSTOM
      provider: {name: cupo}
      # If the gateway serves more than the API, exempt the rest with notHosts,
      # so that a forgotten host is refused rather than open.
      rules: &rules
        - to:
            - operation:
                # Exact paths only: /healthz* would let /healthz/..;/orders by.
                notPaths: [/healthz]

  # What Istio has no setting for.
  - apiVersion: networking.istio.io/v1alpha3
    kind: EnvoyFilter
    metadata: {name: cupo, namespace: istio-system}
    spec:
      workloadSelector:
        labels: {istio: ingressgateway}
      configPatches: &patches
        # Istio applies a route's corsPolicy after the check, so a preflight would get
        # a 401, and a browser could read no 401 or 429. Apply it before as well.
        - applyTo: HTTP_FILTER
          match: &everyVersion
            context: GATEWAY
            listener: &http
              filterChain:
                filter: {name: envoy.filters.network.http_connection_manager}
          patch:
            operation: INSERT_FIRST
            value:
              name: envoy.filters.http.cors
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors
        # Drop a client's own x-cupo-* headers, on exempt paths too. A VirtualService
        # can't: it removes headers after the check, and so would remove cupo's.
        - applyTo: NETWORK_FILTER
          match:
            context: GATEWAY
            listener: *http
            proxy: {proxyVersion: '^(1\.(2[89]|[3-9]\d)|[2-9])'}
          patch:
            operation: MERGE
            value:
              typed_config:
                "@type": &manager type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                early_header_mutation_extensions:
                  - name: drop-forged-identity
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
                      mutations:
                        - remove_on_match:
                            key_matcher:
                              safe_regex: {regex: "x[-_]cupo[-_].*"}
        # The same before Istio 1.28, whose Envoy has no remove_on_match.
        - applyTo: HTTP_FILTER
          match:
            context: GATEWAY
            listener: *http
            proxy: {proxyVersion: '^1\.(1\d|2[0-7])'}
          patch:
            operation: INSERT_FIRST
            value:
              name: drop-forged-identity
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
                default_source_code:
                  inline_string: |
                    function envoy_on_request(request)
                      local forged = {}
                      for name in pairs(request:headers()) do
                        if name:find("^x[-_]cupo[-_]") then table.insert(forged, name) end
                      end
                      for _, name in ipairs(forged) do request:headers():remove(name) end
                    end
        # So that a client can quote a refusal's id.
        - applyTo: NETWORK_FILTER
          match: *everyVersion
          patch:
            operation: MERGE
            value:
              typed_config: {"@type": *manager, always_set_request_id_in_response: true}

  - apiVersion: security.istio.io/v1
    kind: AuthorizationPolicy
    metadata: {name: cupo-ingress, namespace: istio-system}
    spec:
      selector:
        matchLabels: {istio: ingress}
      action: CUSTOM
      provider: {name: cupo}
      rules: *rules

  - apiVersion: networking.istio.io/v1alpha3
    kind: EnvoyFilter
    metadata: {name: cupo-ingress, namespace: istio-system}
    spec:
      workloadSelector:
        labels: {istio: ingress}
      configPatches: *patches
