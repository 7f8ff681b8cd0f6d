{{- if not .Values.memcached.external }}
{{- $name := printf "%s-memcached" (include "cupo.name" .) }}
{{- $labels := include "cupo.memcachedLabels" . }}
{{- $megabytes := int .Values.memcached.megabytes }}
{{- /* --memory-limit covers the items only, not their index or the connections. */}}
{{- $memory := printf "%dMi" (add $megabytes (div $megabytes 4) 64) }}
# A StatefulSet for its names alone: nothing is stored on disk.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  serviceName: {{ $name }}
  replicas: {{ .Values.memcached.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      {{- include "cupo.podSettings" $labels | nindent 6 }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: memcached
          image: {{ quote .Values.memcached.image }}
          command: [memcached]
          args: [--memory-limit={{ $megabytes }}]
          ports:
            - {name: memcached, containerPort: 11211}
          readinessProbe:
            tcpSocket: {port: memcached}
          livenessProbe:
            tcpSocket: {port: memcached}
          resources:
            requests: {cpu: 100m, memory: {{ $memory }}}
            limits: {memory: {{ $memory }}}
          securityContext:
            {{- include "cupo.securityContext" 11211 | nindent 12 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  clusterIP: None
  # cupo judges for itself whether a node is up; the name should resolve early.
  publishNotReadyAddresses: true
  selector: {{ $labels }}
  ports:
    - {name: memcached, port: 11211, targetPort: memcached, appProtocol: tcp}
---
{{ include "cupo.disruptionBudget" (list $name $labels) }}
{{- end }}
