{{/*
The Deployment's `replicas` line, or nothing.

Once an autoscaler or `kubectl scale` has set the count, an upgrade keeps it,
unless that upgrade changes the `replicas` value. An annotation remembers the value.
*/}}
{{- define "cupo.replicas" -}}
{{- $wanted := include "cupo.replicasValue" . -}}
{{- $live := lookup "apps/v1" "Deployment" .Release.Namespace (include "cupo.name" .) -}}
{{- $scaled := false -}}
{{- $serverSide := false -}}
{{- range dig "metadata" "managedFields" list $live -}}
  {{- $scaled = or $scaled (eq (get . "subresource") "scale") -}}
  {{- $serverSide = or $serverSide (and (eq .operation "Apply") (hasKey (dig "fieldsV1" "f:spec" dict .) "f:selector")) -}}
{{- end -}}
{{- $unchanged := eq $wanted (dig "metadata" "annotations" "cupo/replicas" $wanted $live) -}}

{{- if and $wanted (not (and $scaled $unchanged)) -}}
replicas: {{ $wanted }}
{{- else if and $scaled $serverSide -}}
  {{- /* Helm 4 would conflict with the field's new owner. */ -}}
{{- else if $live -}}
  {{- /* Helm 3, or a field with no other owner: leaving it out would scale to one pod. */ -}}
replicas: {{ int $live.spec.replicas }}
{{- end -}}
{{- end -}}

{{/* Empty for `replicas: null`. */}}
{{- define "cupo.replicasValue" -}}
{{- with index .Values "replicas" }}{{ int . }}{{ end -}}
{{- end -}}
