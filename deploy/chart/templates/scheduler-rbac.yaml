apiVersion: v1
kind: ServiceAccount
metadata:
  name: firstdone
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: firstdone-kube-scheduler
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: system:kube-scheduler}
subjects:
  - {kind: ServiceAccount, name: firstdone, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: firstdone-volume-scheduler
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: system:volume-scheduler}
subjects:
  - {kind: ServiceAccount, name: firstdone, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: firstdone-authentication-reader
  namespace: kube-system
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: firstdone, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: firstdone-extender
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [list, watch]
  # Patched to record an estimate, and to wake a held pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, update]
  # A pod is never held for long against its Job's deadline, or its CronJob's period.
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list, watch]
  # A pod waits only for nodes that can mount its volumes.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  # GPUs that are claimed through DRA. kube-scheduler's own rights to allocate them come with its role.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  # A group of one pod is no gang. The cluster need not have these kinds.
  - apiGroups: [scheduling.k8s.io, scheduling.run.ai, scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  # These say how many pods a gang has, and how long Kueue lets it run.
  - apiGroups: [kubeflow.org]
    resources: [mpijobs, pytorchjobs]
    verbs: [list, watch]
  - apiGroups: [ray.io]
    resources: [rayjobs]
    verbs: [list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  # To have the API server trust the webhook's certificate.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [zz-firstdone]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: firstdone-extender
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: firstdone-extender}
subjects:
  - {kind: ServiceAccount, name: firstdone, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: firstdone
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
rules:
  # RBAC cannot hold `create` to a name. These are made at run time, so that Helm and GitOps tools leave them alone.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [firstdone-history, firstdone-settings, firstdone-speeds]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [firstdone-webhook]
    verbs: [get, update]
  # system:kube-scheduler may create any Lease, but renew only the default scheduler's.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [firstdone]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: firstdone
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: firstdone}
subjects:
  - {kind: ServiceAccount, name: firstdone, namespace: {{ .Release.Namespace | quote }}}
