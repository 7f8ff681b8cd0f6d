# For cupo's chart: only the ingress gateway may ask for decisions.
networkPolicy:
  proxies:
    # As istioctl installs it.
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: istio-system}
      podSelector:
        matchLabels: {istio: ingressgateway}
    # As the gateway chart's usual release does.
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: istio-ingress}
      podSelector:
        matchLabels: {istio: ingress}
