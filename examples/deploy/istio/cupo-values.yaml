# For cupo's chart: only the ingress gateway may ask for decisions.
networkPolicy:
  proxies:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: istio-system}
      podSelector:
        matchLabels: {istio: ingressgateway}
