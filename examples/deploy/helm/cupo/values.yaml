# Required. No image is published: build one with examples/deploy/Dockerfile.
image: ""
imagePullSecrets: []
# Once an autoscaler or `kubectl scale` has set the count, upgrades keep it. With
# an autoscaler and a tool that runs `helm template`, such as Argo CD, write null.
replicas: 2

# The text of cupo.yaml: --set-file config=cupo.yaml. Empty serves the shipped
# policies; to go back to them from a file of your own, write `shipped`.
config: ""
# Secrets whose files appear beside cupo.yaml in /etc/cupo/config, such as a
# lookup's token_file or certificates.
configSecrets: []
# Secrets that hold keys files, each file under a name of its own that ends in
# .yaml. A Secret holds 1 MiB, so list as many as it takes; or none, with a lookup.
keysSecrets: [cupo-keys]
# A Secret with the admin token under `token`. Without it, admin serves only
# metrics and health.
adminTokenSecret: ""
# More flags for cupo serve, each as --FLAG=VALUE.
extraArgs: []
# Variables for cupo serve, such as OTEL_EXPORTER_OTLP_ENDPOINT: a container's
# list of {name, value} and {name, valueFrom}, or a map of names to values.
env:

# How long a stopping pod goes on answering, while the proxies learn that it has gone.
drainSeconds: 10
# No CPU limit: a throttled cupo delays every request of the API.
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 1Gi}
podAnnotations: {}

# Has the Prometheus Operator scrape each pod, in the job `cupo` that the alerts
# expect. Prometheus must be among networkPolicy.admins.
podMonitor:
  enabled: false
  # What your Prometheus selects monitors by, such as {release: kube-prometheus-stack}.
  labels: {}

memcached:
  # HOST:PORT of each node of your own. If there are any, the chart runs no
  # memcached. Name the nodes themselves, never a discovery endpoint.
  external: []
  image: memcached:1.6-alpine
  # Changing this moves some counters, which may then restart.
  replicas: 1
  megabytes: 256

networkPolicy:
  enabled: true
  # Who may ask for decisions, as NetworkPolicy peers. Whoever can ask can try
  # keys, so narrow this to your proxies. The default is cupo's own namespace.
  proxies:
    - podSelector: {}
  # Who may reach the admin port, such as Prometheus. Probes, kubectl exec and
  # kubectl port-forward need no entry.
  admins: []
