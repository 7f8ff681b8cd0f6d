{{/* Short enough for the suffixes, and for the hash in a StatefulSet pod's labels. */}}
{{- define "cupo.name" -}}
{{- $name := ternary .Release.Name (printf "%s-cupo" .Release.Name) (contains "cupo" .Release.Name) -}}
{{- if gt (len $name) 42 -}}
{{- fail "the release's name is too long for the names made from it; use at most 37 characters" -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "cupo.labels" -}}
{app.kubernetes.io/name: cupo, app.kubernetes.io/instance: {{ quote .Release.Name }}}
{{- end -}}

{{- define "cupo.memcachedLabels" -}}
{app.kubernetes.io/name: memcached, app.kubernetes.io/instance: {{ quote .Release.Name }}}
{{- end -}}

{{/* cupo places counters by these names, so each names one pod, and outlives it. */}}
{{- define "cupo.memcachedNodes" -}}
{{- $nodes := .Values.memcached.external -}}
{{- if not $nodes -}}
{{- $nodes = list -}}
{{- $set := printf "%s-memcached" (include "cupo.name" .) -}}
{{- range until (int .Values.memcached.replicas) -}}
{{- $nodes = append $nodes (printf "%s-%d.%s.%s.svc:11211" $set . $set $.Release.Namespace) -}}
{{- end -}}
{{- end -}}
{{- join "," $nodes -}}
{{- end -}}

{{/* Meets the "restricted" Pod Security Standard. Takes the image's user id. */}}
{{- define "cupo.securityContext" -}}
runAsNonRoot: true
runAsUser: {{ . }}
runAsGroup: {{ . }}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{/* What the pods of cupo and of memcached share. Takes their labels. */}}
{{- define "cupo.podSettings" -}}
automountServiceAccountToken: false
# Kubernetes would set CUPO_PORT and the like, among the variables that cupo reads.
enableServiceLinks: false
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{ . }}
{{- end -}}

{{/* Takes a list: the budget's name, and its pods' labels. */}}
{{- define "cupo.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ first . }}
  labels: {{ last . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ last . }}
{{- end -}}
