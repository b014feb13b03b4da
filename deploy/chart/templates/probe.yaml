{{- if .Values.probe.enabled }}
{{- $platforms := .Files.Get "files/platforms.yaml" | fromYaml }}
{{- $probe := deepCopy $platforms.generic }}
{{- $models := dict "name" "models" "hostPath" (dict "path" .Values.modelsDir "type" "DirectoryOrCreate") }}
{{- $_ := set $probe "volumes" (prepend $probe.volumes $models) }}
{{- if ne .Values.platform "generic" }}
{{- include "firstdone.overlay" (list $probe (get $platforms .Values.platform)) }}
{{- end }}
{{- include "firstdone.overlay" (list $probe .Values.probe) }}
{{- if ne .Release.Namespace "firstdone-probe" }}
# The probe mounts the models folder, and no lower level allows a hostPath.
apiVersion: v1
kind: Namespace
metadata:
  name: firstdone-probe
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: privileged
---
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: firstdone-probe
  namespace: firstdone-probe
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
    app.kubernetes.io/component: probe
spec:
  selector:
    matchLabels:
      {{- include "firstdone.selector" "probe" | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        {{- include "firstdone.selector" "probe" | nindent 8 }}
        {{- with $probe.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $probe.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: firstdone-probe
      {{- with $probe.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- include "firstdone.placement" (list . $probe) | nindent 6 }}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: probe
          {{- include "firstdone.image" (list . "probe") | nindent 10 }}
          args:
            - run
            - --node-name=$(NODE_NAME)
            - --models-dir=/models
            - --size={{ $probe.testFileSize }}
            - --metrics-listen=:9889
            {{- range $probe.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- toYaml $probe.env | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9889}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            {{- toYaml $probe.resources | nindent 12 }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if $probe.privileged }}
            privileged: true
            allowPrivilegeEscalation: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              # DAC_OVERRIDE: write the test file in a folder of another owner.
              # FOWNER: without it the kernel reports every page of another owner's model as cached.
              add: [DAC_OVERRIDE, FOWNER]
            {{- end }}
          volumeMounts:
            {{- toYaml $probe.volumeMounts | nindent 12 }}
      volumes:
        # `models` is the folder that workloads load their models from, so that the right disk is measured.
        {{- toYaml $probe.volumes | nindent 8 }}
{{- end }}
