{{/* The text of cupo.yaml, or nothing for the shipped policies. */}}
{{- define "cupo.config" -}}
{{- if ne .Values.config "shipped" }}{{ .Values.config }}{{ end -}}
{{- end -}}

{{/* The cupo container's variables, as YAML under the key `env`. */}}
{{- define "cupo.env" -}}
{{- $given := index .Values "env" | default list -}}
{{- $env := list -}}
{{- if kindIs "map" $given -}}
  {{- range $name, $value := $given -}}
    {{- /* toString would print a large number as 1e+06. */ -}}
    {{- $env = append $env (dict "name" $name "value" (ternary $value (toJson $value) (kindIs "string" $value))) -}}
  {{- end -}}
{{- else -}}
  {{- $env = $given -}}
{{- end -}}
{{- toYaml (dict "env" $env) -}}
{{- end -}}

{{/* Refuses values that would not do what they look like. */}}
{{- define "cupo.checkValues" -}}
{{- $fixed := "the Services and probes depend on it" -}}
{{- $own := dict "listen" $fixed "admin" $fixed "drain" "use drainSeconds" "memcached" "use memcached.external" -}}
{{- if include "cupo.config" . }}{{ $_ := set $own "config" "use config alone" }}{{ end -}}
{{- if .Values.keysSecrets }}{{ $_ := set $own "keys" "use keysSecrets, or empty it" }}{{ end -}}
{{- if .Values.adminTokenSecret }}{{ $_ := set $own "admin-token-file" "use adminTokenSecret alone" }}{{ end -}}
{{- $env := (include "cupo.env" . | fromYaml).env -}}
{{- range $flag, $fix := $own -}}
  {{- range $.Values.extraArgs -}}
    {{- if eq (splitList "=" . | first) (print "--" $flag) -}}
      {{- fail (printf "extraArgs has --%s, which the chart sets: %s" $flag $fix) -}}
    {{- end -}}
  {{- end -}}
  {{- range $env -}}
    {{- if eq .name (print "CUPO_" ($flag | upper | replace "-" "_")) -}}
      {{- fail (printf "env has %s, whose setting the chart makes: %s" .name $fix) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- range .Values.extraArgs -}}
  {{- if regexMatch `^--[a-z-]+\s` . -}}
    {{- fail (printf "extraArgs has %q, which would be one argument; write --FLAG=VALUE" .) -}}
  {{- end -}}
{{- end -}}

{{- range .Values.memcached.external -}}
  {{- if eq (lower .) "none" -}}
    {{- if ne (include "cupo.replicasValue" $) "1" -}}
      {{- fail "with memcached.external none, each pod would count alone and multiply every limit; set replicas to 1, or name nodes" -}}
    {{- end -}}
  {{- else if or (contains "://" .) (not (regexMatch `:\d+$` .)) -}}
    {{- fail "each entry of memcached.external must be HOST:PORT, such as cache.example.com:11211" -}}
  {{- end -}}
{{- end -}}

{{- if and (include "cupo.config" .) (not (contains ":" .Values.config)) -}}
  {{- fail "config must be the text of cupo.yaml, not its name; use --set-file config=cupo.yaml" -}}
{{- end -}}
{{- $inForce := lookup "v1" "ConfigMap" .Release.Namespace (include "cupo.name" .) | dig "data" "cupo.yaml" "" -}}
{{- if and $inForce (not .Values.config) -}}
  {{- fail "this upgrade would drop your cupo.yaml; give --set-file config=cupo.yaml again, or --set config=shipped to serve the shipped policies" -}}
{{- end -}}
{{- end -}}
