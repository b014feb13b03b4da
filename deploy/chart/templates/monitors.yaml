{{- if .Values.monitoring.operator.enabled }}
{{- $labels := merge (include "firstdone.labels" . | fromYaml) (.Values.monitoring.operator.labels | default dict) }}
# The dashboard and the alerts rely on these two job names.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: firstdone
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: firstdone
      app.kubernetes.io/component: scheduler
  podMetricsEndpoints:
    # No `node` target label here: in the extender's metrics it names the node that was scored.
    - port: metrics
      interval: 15s
      relabelings:
        - {action: replace, targetLabel: job, replacement: firstdone}
{{- if .Values.probe.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: firstdone-probe
  namespace: firstdone-probe
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: firstdone
      app.kubernetes.io/component: probe
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
      # The target's `node` is for `up`. Without this, the probe's own would be repeated as `exported_node`.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: firstdone-probe}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
{{- end }}
{{- end }}
