# Envoy in front of an API, with cupo inside it as a dynamic module. Needs Envoy 1.38 or later,
# with libcupo.so in the folder that ENVOY_DYNAMIC_MODULES_SEARCH_PATH names.
# Change the lines marked EDIT. cupo's docs/module.md and docs/envoy.md explain the rest.
static_resources:
  listeners:
    - name: public
      address: {socket_address: {address: 127.0.0.1, port_value: 10000}}  # EDIT: 0.0.0.0 to serve others
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: public
                use_remote_address: true  # clients choose neither their address nor x-request-id
                always_set_request_id_in_response: true
                normalize_path: true  # routes, cupo and the upstream all see one path
                merge_slashes: true
                upgrade_configs: [{upgrade_type: websocket}]  # give it no filters of its own: it would skip cupo

                # Only cupo may tell the upstream who is calling, on exempt routes too.
                early_header_mutation_extensions:
                  - name: strip
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
                      mutations:
                        - remove_on_match: {key_matcher: {safe_regex: {regex: "x[-_]cupo[-_].*"}}}

                route_config:
                  virtual_hosts:
                    - name: api
                      domains: ["*"]
                      routes:  # EDIT
                        # Exempt: no key, no limit. Match these by exact path, never by prefix.
                        - name: health
                          match: {path: /healthz}
                          route: {cluster: upstream}
                          typed_per_filter_config:
                            cupo:
                              "@type": type.googleapis.com/envoy.config.route.v3.FilterConfig
                              disabled: true
                        # Checked and counted, then answered by Envoy: a way to try a key.
                        - name: ping
                          match: {path: /ping}
                          direct_response: {status: 200, body: {inline_string: "pong\n"}}
                        # A route may name its policy. This one takes every path that starts with /reports,
                        # and those that an upstream could read so, such as /%2Freports and /;x/reports.
                        - name: reports
                          match: {safe_regex: {regex: '(?i)/([/\\]|%2f|%5c|(;|%3b)[^/]*)*reports.*'}}
                          route: {cluster: upstream, timeout: 0s}
                          typed_per_filter_config:
                            cupo:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.dynamic_modules.v3.DynamicModuleFilterPerRoute
                              dynamic_module_config: {name: cupo, do_not_close: true}
                              filter_name: cupo
                              filter_config: {"@type": type.googleapis.com/google.protobuf.StringValue, value: calendar}
                        # Otherwise cupo.yaml chooses, by `match` or `default`.
                        - name: rest
                          match: {prefix: /}
                          route: {cluster: upstream, timeout: 0s}  # the default of 15 s would cut event streams
                      typed_per_filter_config:
                        cors:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.CorsPolicy
                          allow_origin_string_match: [{exact: "https://app.example.com"}]  # EDIT
                          allow_methods: GET,HEAD,POST,PUT,PATCH,DELETE
                          allow_headers: authorization,x-api-key,content-type,idempotency-key
                          expose_headers: ratelimit,ratelimit-limit,ratelimit-remaining,ratelimit-reset,ratelimit-policy,x-ratelimit-limit,x-ratelimit-remaining,x-ratelimit-reset,retry-after,x-request-id

                http_filters:
                  - name: cors  # first, so that preflights need no key and browsers can read a 429
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors
                  - name: cupo
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.dynamic_modules.v3.DynamicModuleFilter
                      dynamic_module_config: {name: cupo, do_not_close: true}
                      filter_name: cupo
                      filter_config:  # the flags of `cupo serve`, less those of its gRPC port
                        "@type": type.googleapis.com/google.protobuf.StringValue
                        # EDIT: several Envoys need memcached
                        value: --memcached none --state cupo.state --config cupo.yaml --keys keys.yaml
                  - name: router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

                access_log:
                  - name: stdout
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
                      log_format:
                        json_format:
                          time: "%START_TIME%"
                          request_id: "%REQ(x-request-id)%"
                          method: "%REQ(:method)%"
                          path: "%PATH(NQ)%"
                          status: "%RESPONSE_CODE%"
                          flags: "%RESPONSE_FLAGS%"
                          ms: "%DURATION%"
                          key: "%REQ(x-cupo-key)%"  # an id, never the secret
                          policy: "%REQ(x-cupo-policy)%"
                          # key, policy, limit and verdict, if cupo refused or a shadow would have
                          refusal: "%DYNAMIC_METADATA(envoy.filters.http.ext_authz)%"

  clusters:
    - name: upstream
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      load_assignment:
        cluster_name: upstream
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8080}}}  # EDIT: your API
      circuit_breakers:  # at the default of 1,024, a larger burst gets 503s
        thresholds: [{max_connections: 20000, max_pending_requests: 20000, max_requests: 20000}]

overload_manager:  # so that idle clients cannot take every file descriptor
  resource_monitors:
    - name: envoy.resource_monitors.global_downstream_max_connections
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig
        max_active_downstream_connections: 20000
