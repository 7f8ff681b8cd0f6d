{{- include "cupo.checkValues" . }}
{{- $config := include "cupo.config" . }}
{{- $name := include "cupo.name" . }}
{{- $labels := include "cupo.labels" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
  annotations:
    cupo/replicas: {{ include "cupo.replicasValue" . | quote }}
spec:
  {{- include "cupo.replicas" . | nindent 2 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  # Time for the proxies to find a new pod before an old one goes, even through
  # a DNS answer that was cached for 30 s.
  minReadySeconds: 30
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "cupo.podSettings" $labels | nindent 6 }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      # After the drain, calls in flight may take 5 s, and handing the counts over 20 s.
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 30 }}
      containers:
        - name: cupo
          image: {{ required "image is required: build one with examples/deploy/Dockerfile, push it, and --set image=NAME:TAG" .Values.image | quote }}
          args:
            - serve
            - --listen=:9191
            - --admin=:9192
            - --drain={{ int .Values.drainSeconds }}s
            - {{ printf "--memcached=%s" (include "cupo.memcachedNodes" .) | quote }}
            {{- if $config }}
            - --config=/etc/cupo/config/cupo.yaml
            {{- end }}
            {{- if .Values.keysSecrets }}
            - --keys=/etc/cupo/keys
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- if .Values.adminTokenSecret }}
            # A variable, so that `kubectl exec … cupo top` has it too.
            - {name: CUPO_ADMIN_TOKEN_FILE, value: /etc/cupo/admin/token}
            {{- end }}
            {{- range (include "cupo.env" . | fromYaml).env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 9191}
            - {name: admin, containerPort: 9192}
          # No probe depends on memcached: its outage must not take cupo away too.
          startupProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            {{- include "cupo.securityContext" 65532 | nindent 12 }}
          # Whole directories: a subPath never changes, so it would miss a revocation.
          volumeMounts:
            - {name: config, mountPath: /etc/cupo/config, readOnly: true}
            {{- if .Values.keysSecrets }}
            - {name: keys, mountPath: /etc/cupo/keys, readOnly: true}
            {{- end }}
            {{- if .Values.adminTokenSecret }}
            - {name: admin, mountPath: /etc/cupo/admin, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          projected:
            sources:
              - configMap: {name: {{ $name }}}
              {{- range .Values.configSecrets }}
              - secret: {name: {{ quote . }}}
              {{- end }}
        {{- with .Values.keysSecrets }}
        - name: keys
          projected:
            sources:
              {{- range . }}
              - secret: {name: {{ quote . }}}
              {{- end }}
        {{- end }}
        {{- with .Values.adminTokenSecret }}
        - name: admin
          projected:
            sources:
              - secret: {name: {{ quote . }}}
        {{- end }}
---
# cupo reloads this, so a change needs no new pods.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
{{- with $config }}
data:
  cupo.yaml: {{ toJson . }}
{{- end }}
---
# For Istio and Envoy Gateway, which find the pods behind it by themselves.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  selector: {{ $labels }}
  ports:
    - {name: grpc, port: 9191, targetPort: grpc, appProtocol: grpc}
---
# For a plain Envoy: through one cluster IP, its one connection would reach one pod.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-pods
  labels: {{ $labels }}
spec:
  clusterIP: None
  selector: {{ $labels }}
  ports:
    - {name: grpc, port: 9191, targetPort: grpc, appProtocol: grpc}
    - {name: admin, port: 9192, targetPort: admin, appProtocol: http}
---
{{ include "cupo.disruptionBudget" (list $name $labels) }}
