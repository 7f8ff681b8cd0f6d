# For istiod's chart. With istioctl, meshConfig goes under `spec`, and env under `spec.values.pilot`.
env:
  # Otherwise a gateway that has a CUSTOM provider already would deny all that either checks.
  PILOT_ENABLE_MULTIPLE_CUSTOM_AUTHZ_PROVIDERS: "true"
meshConfig:
  # Keep any providers that you already have: a list is replaced whole.
  extensionProviders:
    - name: cupo
      envoyExtAuthzGrpc:
        service: cupo.cupo.svc.cluster.local
        port: 9191
        # Istio would wait ten minutes, then answer 403, which clients don't retry.
        timeout: 1s
        statusOnError: "503"
        # Failing open would skip the key check too.
        failOpen: false
