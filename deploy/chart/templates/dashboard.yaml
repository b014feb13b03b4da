{{- if .Values.monitoring.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: firstdone-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
    {{- with .Values.monitoring.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  {{- (.Files.Glob "files/firstdone.json").AsConfig | nindent 2 }}
{{- end }}
