{{- if .Values.monitoring.operator.enabled }}
{{- $labels := merge (include "firstdone.labels" . | fromYaml) (.Values.monitoring.operator.labels | default dict) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: firstdone
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
