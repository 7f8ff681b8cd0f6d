# For cupo's chart: only Envoy Gateway's proxies may ask for decisions.
networkPolicy:
  proxies:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: envoy-gateway-system}
      podSelector:
        matchLabels: {app.kubernetes.io/managed-by: envoy-gateway, app.kubernetes.io/component: proxy}
