# For istiod's chart; with istioctl, the same block goes under `spec`.
# Keep any providers that you already have: a list is replaced whole.
meshConfig:
  extensionProviders:
    - name: cupo
      envoyExtAuthzGrpc:
        service: cupo.cupo.svc.cluster.local
        port: 9191
        # Istio would wait ten minutes, then answer 403, which clients don't retry.
        timeout: 0.2s
        statusOnError: "503"
        # Failing open would skip the key check too.
        failOpen: false
