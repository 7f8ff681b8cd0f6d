{{- if .Values.networkPolicy.enabled }}
{{- $name := include "cupo.name" . }}
{{- $labels := include "cupo.labels" . }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  podSelector:
    matchLabels: {{ $labels }}
  policyTypes: [Ingress]
  # A rule with an empty `from` would admit everyone, so it is left out.
  ingress:
    {{- with .Values.networkPolicy.proxies }}
    - from: {{ toJson . }}
      ports: [{port: 9191}]
    {{- end }}
    {{- with .Values.networkPolicy.admins }}
    - from: {{ toJson . }}
      ports: [{port: 9192}]
    {{- end }}
{{- if not .Values.memcached.external }}
---
# Whoever reaches memcached can change the counts and lift blocks.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-memcached
  labels: {{ include "cupo.memcachedLabels" . }}
spec:
  podSelector:
    matchLabels: {{ include "cupo.memcachedLabels" . }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{ $labels }}
      ports: [{port: 11211}]
{{- end }}
{{- end }}
