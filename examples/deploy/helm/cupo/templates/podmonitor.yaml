{{- $monitor := index .Values "podMonitor" | default dict }}
{{- if get $monitor "enabled" }}
{{- if and .Values.networkPolicy.enabled (not .Values.networkPolicy.admins) }}
{{- fail "the network policy would stop the podMonitor's scrapes; add Prometheus's pods to networkPolicy.admins" }}
{{- end }}
{{- $labels := include "cupo.labels" . }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "cupo.name" . }}
  labels: {{ get $monitor "labels" | default dict | deepCopy | mergeOverwrite (fromYaml $labels) | toJson }}
spec:
  # Names the job "cupo", as the alerts expect, whatever the release is called.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{ $labels }}
  podMetricsEndpoints:
    - port: admin
{{- end }}
