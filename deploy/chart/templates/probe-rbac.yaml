{{- if .Values.probe.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: firstdone-probe
  namespace: firstdone-probe
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: firstdone-probe
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
rules:
  # probe-policy.yaml narrows `patch` to the probe's own annotations on its own node.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
  # To keep off a GPU that a starting pod is about to use.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # To count the GPUs that the claims of its node's pods hold.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: firstdone-probe
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: firstdone-probe}
subjects:
  - {kind: ServiceAccount, name: firstdone-probe, namespace: firstdone-probe}
{{- end }}
