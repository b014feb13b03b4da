{{- range .Values.progress.namespaces | default list | compact | uniq }}
---
# Lets the extender read how far this namespace's jobs have come, from the ends of their logs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: firstdone-progress
  namespace: {{ quote . }}
  labels:
    {{- include "firstdone.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: firstdone-progress
  namespace: {{ quote . }}
  labels:
    {{- include "firstdone.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: firstdone-progress}
subjects:
  - {kind: ServiceAccount, name: firstdone, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
