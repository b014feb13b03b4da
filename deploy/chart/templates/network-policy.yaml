{{- if .Values.networkPolicy.enabled }}
# The metrics name the pods of every team. Kubernetes always admits the pod's own node, and so the kubelet's probes.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: firstdone
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "firstdone.selector" "scheduler" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9888}]
      from:
        {{- with concat (.Values.networkPolicy.monitoringNamespaces | default list) (.Values.networkPolicy.namespaces | default list) | compact | uniq }}
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values:
                  {{- toYaml . | nindent 18 }}
        {{- end }}
        # deploy/monitoring/standalone
        - podSelector:
            matchLabels:
              {{- include "firstdone.selector" "monitoring" | nindent 14 }}
    # No selector can name the API server, which calls the webhook. kube-scheduler's port asks for a token.
    - ports: [{port: {{ .Values.routing.port }}}, {port: 10259}]
{{- end }}
