apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "firstdone.schedulerConfigMap" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
data:
  scheduler-config.yaml: |
    {{- tpl (.Files.Get "files/scheduler-config.yaml") . | nindent 4 }}
