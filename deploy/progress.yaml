# Written by `make manifests` from deploy/chart. A change that is made here lasts until that is run.
# Lets the extender read how far this namespace's jobs have come, from the ends of their logs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: firstdone-progress
  labels:
    app.kubernetes.io/name: firstdone
rules:
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: firstdone-progress
  labels:
    app.kubernetes.io/name: firstdone
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: firstdone-progress}
subjects:
  - {kind: ServiceAccount, name: firstdone, namespace: "firstdone"}
