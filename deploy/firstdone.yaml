# Written by deploy/render. Change the kustomization, not this file.
apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/name: firstdone
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
  name: firstdone
---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/name: firstdone
    pod-security.kubernetes.io/enforce: privileged
  name: firstdone-probe
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone-probe
  namespace: firstdone-probe
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone
  namespace: firstdone
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone
  namespace: firstdone
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - create
- apiGroups:
  - ""
  resourceNames:
  - firstdone-history
  - firstdone-settings
  - firstdone-speeds
  resources:
  - configmaps
  verbs:
  - get
  - update
- apiGroups:
  - ""
  resourceNames:
  - firstdone-webhook
  resources:
  - secrets
  verbs:
  - get
  - update
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - firstdone
  resources:
  - leases
  verbs:
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone-extender
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - update
- apiGroups:
  - batch
  resources:
  - cronjobs
  - jobs
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  - persistentvolumes
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  verbs:
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  - resourceclaims
  - resourceclaimtemplates
  - resourceslices
  verbs:
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  - scheduling.run.ai
  - scheduling.volcano.sh
  - scheduling.x-k8s.io
  resources:
  - podgroups
  verbs:
  - list
  - watch
- apiGroups:
  - kubeflow.org
  resources:
  - mpijobs
  - pytorchjobs
  verbs:
  - list
  - watch
- apiGroups:
  - ray.io
  resources:
  - rayjobs
  verbs:
  - list
  - watch
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - zz-firstdone
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone-probe
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaims
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone
  namespace: firstdone
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: firstdone
subjects:
- kind: ServiceAccount
  name: firstdone
  namespace: firstdone
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone-authentication-reader
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
- kind: ServiceAccount
  name: firstdone
  namespace: firstdone
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone-extender
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: firstdone-extender
subjects:
- kind: ServiceAccount
  name: firstdone
  namespace: firstdone
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone-kube-scheduler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:kube-scheduler
subjects:
- kind: ServiceAccount
  name: firstdone
  namespace: firstdone
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone-probe
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: firstdone-probe
subjects:
- kind: ServiceAccount
  name: firstdone-probe
  namespace: firstdone-probe
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone-volume-scheduler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:volume-scheduler
subjects:
- kind: ServiceAccount
  name: firstdone
  namespace: firstdone
---
apiVersion: v1
data:
  firstdone.json: |
    {
     "annotations": {},
     "description": "What is waiting, where GPU pods went and why, and what each node measures.",
     "editable": true,
     "fiscalYearStartMonth": 0,
     "graphTooltip": 1,
     "panels": [
      {
       "collapsed": false,
       "gridPos": {
        "h": 1,
        "w": 24,
        "x": 0,
        "y": 0
       },
       "id": 1,
       "panels": [],
       "title": "The queue",
       "type": "row"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Pending pods that ask for a GPU. `firstdone queue` lists them all.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "text",
            "value": null
           }
          ]
         },
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 4,
        "x": 0,
        "y": 1
       },
       "id": 2,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum(max(firstdone_queue_pods and on (instance) firstdone_leader == 1) by (state))",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Waiting pods",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Until the last waiting pod with a known end should finish, if no more come.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "text",
            "value": null
           }
          ]
         },
         "unit": "s"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 4,
        "x": 4,
        "y": 1
       },
       "id": 3,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_queue_drain_seconds and on (instance) firstdone_leader == 1)",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Queue done in",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "GPUs that are free while a pod that could use them waits.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "green",
            "value": null
           },
           {
            "color": "orange",
            "value": 1
           }
          ]
         },
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 4,
        "x": 8,
        "y": 1
       },
       "id": 4,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum(max(firstdone_idle_gpus and on (instance) firstdone_leader == 1) by (reason))",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Idle GPUs",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Pending pods that take the best free node, and never wait for a better one.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "green",
            "value": null
           },
           {
            "color": "orange",
            "value": 1
           }
          ]
         },
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 4,
        "x": 12,
        "y": 1
       },
       "id": 5,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum(max(firstdone_unplanned_pods and on (instance) firstdone_leader == 1) by (reason))",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Unplanned pods",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Pending pods that no node can ever take. `firstdone queue` says why.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "green",
            "value": null
           },
           {
            "color": "red",
            "value": 1
           }
          ]
         },
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 4,
        "x": 16,
        "y": 1
       },
       "id": 6,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_queue_pods{state=\"stuck\"} and on (instance) firstdone_leader == 1)",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Stuck pods",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "How much sooner the waiting pods finish in all, by the plan, than if each took the fastest free node in order of arrival. Those that give way are counted too. Both are forecasts: `firstdone report` gives the gain for pods that have finished.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "text",
            "value": null
           }
          ]
         },
         "unit": "s"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 4,
        "x": 20,
        "y": 1
       },
       "id": 7,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_queue_remaining_seconds{order=\"arrival\"} and on (instance) firstdone_leader == 1) - max(firstdone_queue_remaining_seconds{order=\"plan\"} and on (instance) firstdone_leader == 1)",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "The plan's gain for this queue",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "The next 50 pods to start, and up to 10 whose start is unknown.",
       "fieldConfig": {
        "defaults": {
         "custom": {
          "align": "auto",
          "inspect": false,
          "minWidth": 80
         },
         "noValue": "-",
         "unit": "none"
        },
        "overrides": [
         {
          "matcher": {
           "id": "byName",
           "options": "Created"
          },
          "properties": [
           {
            "id": "unit",
            "value": "dateTimeFromNow"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Start"
          },
          "properties": [
           {
            "id": "unit",
            "value": "dateTimeFromNow"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Finish"
          },
          "properties": [
           {
            "id": "unit",
            "value": "dateTimeFromNow"
           }
          ]
         }
        ]
       },
       "gridPos": {
        "h": 8,
        "w": 16,
        "x": 0,
        "y": 5
       },
       "id": 8,
       "options": {
        "cellHeight": "sm",
        "footer": {
         "countRows": false,
         "reducer": [],
         "show": false
        },
        "frameIndex": 0,
        "showHeader": true,
        "showTypeIcons": false,
        "sortBy": []
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "1000 * max(firstdone_queue_created_timestamp_seconds and on (instance) firstdone_leader == 1) by (workload_namespace, workload, state, node)",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "A"
        },
        {
         "expr": "1000 * max(firstdone_queue_start_timestamp_seconds and on (instance) firstdone_leader == 1) by (workload_namespace, workload, state, node)",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "B"
        },
        {
         "expr": "1000 * max(firstdone_queue_finish_timestamp_seconds and on (instance) firstdone_leader == 1) by (workload_namespace, workload, state, node)",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "C"
        },
        {
         "expr": "1000 * max(firstdone_queue_start_timestamp_seconds and on (instance) firstdone_leader == 1) by (workload_namespace, workload, state, node) or 1e15 + 1000 * max(firstdone_queue_created_timestamp_seconds and on (instance) firstdone_leader == 1) by (workload_namespace, workload, state, node)",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "D"
        }
       ],
       "title": "Next to start",
       "transformations": [
        {
         "id": "merge",
         "options": {}
        },
        {
         "id": "sortBy",
         "options": {
          "sort": [
           {
            "field": "Value #D"
           }
          ]
         }
        },
        {
         "id": "organize",
         "options": {
          "excludeByName": {
           "Time": true,
           "Value #D": true
          },
          "indexByName": {
           "Value #A": 4,
           "Value #B": 5,
           "Value #C": 6,
           "node": 3,
           "state": 2,
           "workload": 1,
           "workload_namespace": 0
          },
          "renameByName": {
           "Value #A": "Created",
           "Value #B": "Start",
           "Value #C": "Finish",
           "node": "Node",
           "state": "State",
           "workload": "Pod",
           "workload_namespace": "Namespace"
          }
         }
        }
       ],
       "transparent": false,
       "type": "table"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Up to 50 nodes, while any pod waits. hold: a pod waits for a faster node. gathering: kept for a wide pod. fragmented: too few for one. resources: the node lacks CPU or memory. unsuited: no waiting pod fits it or may run on it.",
       "fieldConfig": {
        "defaults": {
         "custom": {
          "align": "auto",
          "inspect": false,
          "minWidth": 80
         },
         "unit": "none"
        },
        "overrides": [
         {
          "matcher": {
           "id": "byName",
           "options": "GPUs"
          },
          "properties": [
           {
            "id": "unit",
            "value": "none"
           }
          ]
         }
        ]
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 16,
        "y": 5
       },
       "id": 9,
       "options": {
        "cellHeight": "sm",
        "footer": {
         "countRows": false,
         "reducer": [],
         "show": false
        },
        "frameIndex": 0,
        "showHeader": true,
        "showTypeIcons": false,
        "sortBy": [
         {
          "desc": true,
          "displayName": "GPUs"
         }
        ]
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_node_idle_gpus{node=~\"$node\"} and on (instance) firstdone_leader == 1) by (node, reason)",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Idle GPUs by node",
       "transformations": [
        {
         "id": "merge",
         "options": {}
        },
        {
         "id": "organize",
         "options": {
          "excludeByName": {
           "Time": true
          },
          "indexByName": {
           "Value": 2,
           "node": 0,
           "reason": 1
          },
          "renameByName": {
           "Value": "GPUs",
           "node": "Node",
           "reason": "Why"
          }
         }
        }
       ],
       "transparent": false,
       "type": "table"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "A team is a namespace. Used is its part of recent GPU time, and Share the part that its weight gives it. One that has used less than its share goes sooner.",
       "fieldConfig": {
        "defaults": {
         "custom": {
          "align": "auto",
          "inspect": false,
          "minWidth": 80
         },
         "unit": "none"
        },
        "overrides": [
         {
          "matcher": {
           "id": "byName",
           "options": "GPUs"
          },
          "properties": [
           {
            "id": "unit",
            "value": "none"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Used"
          },
          "properties": [
           {
            "id": "unit",
            "value": "percentunit"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Share"
          },
          "properties": [
           {
            "id": "unit",
            "value": "percentunit"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Waiting pods"
          },
          "properties": [
           {
            "id": "unit",
            "value": "none"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Longest wait"
          },
          "properties": [
           {
            "id": "unit",
            "value": "s"
           }
          ]
         }
        ]
       },
       "gridPos": {
        "h": 8,
        "w": 16,
        "x": 0,
        "y": 13
       },
       "id": 10,
       "options": {
        "cellHeight": "sm",
        "footer": {
         "countRows": false,
         "reducer": [],
         "show": false
        },
        "frameIndex": 0,
        "showHeader": true,
        "showTypeIcons": false,
        "sortBy": [
         {
          "desc": true,
          "displayName": "Used"
         }
        ]
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_namespace_gpus and on (instance) firstdone_leader == 1) by (workload_namespace)",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "A"
        },
        {
         "expr": "max(firstdone_namespace_used_ratio and on (instance) firstdone_leader == 1) by (workload_namespace)",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "B"
        },
        {
         "expr": "max(firstdone_namespace_share_ratio and on (instance) firstdone_leader == 1) by (workload_namespace)",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "C"
        },
        {
         "expr": "max(firstdone_namespace_pending_pods and on (instance) firstdone_leader == 1) by (workload_namespace)",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "D"
        },
        {
         "expr": "max(firstdone_namespace_longest_wait_seconds and on (instance) firstdone_leader == 1) by (workload_namespace)",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "E"
        }
       ],
       "title": "Teams",
       "transformations": [
        {
         "id": "merge",
         "options": {}
        },
        {
         "id": "organize",
         "options": {
          "excludeByName": {
           "Time": true
          },
          "indexByName": {
           "Value #A": 1,
           "Value #B": 2,
           "Value #C": 3,
           "Value #D": 4,
           "Value #E": 5,
           "workload_namespace": 0
          },
          "renameByName": {
           "Value #A": "GPUs",
           "Value #B": "Used",
           "Value #C": "Share",
           "Value #D": "Waiting pods",
           "Value #E": "Longest wait",
           "workload_namespace": "Namespace"
          }
         }
        }
       ],
       "transparent": false,
       "type": "table"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Every node within the tie band of the fastest scores 10. Slower nodes score 0 to 9.",
       "fieldConfig": {
        "defaults": {
         "displayName": "${__field.labels.node}",
         "max": 10,
         "min": 0,
         "noValue": "No pod was estimated in the last 10 minutes",
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "orange",
            "value": null
           },
           {
            "color": "yellow",
            "value": 5
           },
           {
            "color": "green",
            "value": 10
           }
          ]
         },
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 16,
        "y": 13
       },
       "id": 11,
       "options": {
        "displayMode": "basic",
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": false
        },
        "maxVizHeight": 300,
        "minVizHeight": 16,
        "minVizWidth": 8,
        "namePlacement": "auto",
        "orientation": "horizontal",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showUnfilled": true,
        "sizing": "auto",
        "valueMode": "color"
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sort_desc(max by (node) (firstdone_node_score{node=~\"$node\"} and on (instance, workload, workload_namespace) topk(1, firstdone_decision_timestamp_seconds)))",
         "instant": true,
         "legendFormat": "{{node}}",
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Scores by node, for the latest pod",
       "transparent": false,
       "type": "bargauge"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Up to 50 pods, each on the best 5 nodes that had room for it. A held pod has the node that it waits for among them. The total is the sum of the terms to its right.",
       "fieldConfig": {
        "defaults": {
         "custom": {
          "align": "auto",
          "inspect": false,
          "minWidth": 80
         },
         "unit": "none"
        },
        "overrides": [
         {
          "matcher": {
           "id": "byName",
           "options": "When"
          },
          "properties": [
           {
            "id": "unit",
            "value": "dateTimeFromNow"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Score"
          },
          "properties": [
           {
            "id": "unit",
            "value": "none"
           },
           {
            "id": "thresholds",
            "value": {
             "mode": "absolute",
             "steps": [
              {
               "color": "orange",
               "value": null
              },
              {
               "color": "yellow",
               "value": 5
              },
              {
               "color": "green",
               "value": 10
              }
             ]
            }
           },
           {
            "id": "custom.cellOptions",
            "value": {
             "type": "color-text"
            }
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Total"
          },
          "properties": [
           {
            "id": "unit",
            "value": "s"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Wait"
          },
          "properties": [
           {
            "id": "unit",
            "value": "s"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Pull"
          },
          "properties": [
           {
            "id": "unit",
            "value": "s"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Startup"
          },
          "properties": [
           {
            "id": "unit",
            "value": "s"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Load"
          },
          "properties": [
           {
            "id": "unit",
            "value": "s"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Prefill"
          },
          "properties": [
           {
            "id": "unit",
            "value": "s"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Decode"
          },
          "properties": [
           {
            "id": "unit",
            "value": "s"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Train"
          },
          "properties": [
           {
            "id": "unit",
            "value": "s"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Run"
          },
          "properties": [
           {
            "id": "unit",
            "value": "s"
           }
          ]
         }
        ]
       },
       "gridPos": {
        "h": 10,
        "w": 24,
        "x": 0,
        "y": 21
       },
       "id": 12,
       "options": {
        "cellHeight": "sm",
        "footer": {
         "countRows": false,
         "reducer": [],
         "show": false
        },
        "frameIndex": 0,
        "showHeader": true,
        "showTypeIcons": false,
        "sortBy": [
         {
          "desc": true,
          "displayName": "When"
         },
         {
          "desc": false,
          "displayName": "Total"
         }
        ]
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "0 * max by (workload, workload_namespace, node) (firstdone_node_score{node=~\"$node\"} and on (instance, workload, workload_namespace) topk by (workload, workload_namespace) (1, firstdone_decision_timestamp_seconds)) + on (workload, workload_namespace) group_left 1000 * max by (workload, workload_namespace) (firstdone_decision_timestamp_seconds)",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "A"
        },
        {
         "expr": "max by (workload, workload_namespace, node) (firstdone_node_score{node=~\"$node\"} and on (instance, workload, workload_namespace) topk by (workload, workload_namespace) (1, firstdone_decision_timestamp_seconds))",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "B"
        },
        {
         "expr": "max by (workload, workload_namespace, node) (firstdone_estimate_seconds{node=~\"$node\", term=\"total\"} and on (instance, workload, workload_namespace) topk by (workload, workload_namespace) (1, firstdone_decision_timestamp_seconds))",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "C"
        },
        {
         "expr": "max by (workload, workload_namespace, node) (firstdone_estimate_seconds{node=~\"$node\", term=\"wait\"} and on (instance, workload, workload_namespace) topk by (workload, workload_namespace) (1, firstdone_decision_timestamp_seconds))",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "D"
        },
        {
         "expr": "max by (workload, workload_namespace, node) (firstdone_estimate_seconds{node=~\"$node\", term=\"pull\"} and on (instance, workload, workload_namespace) topk by (workload, workload_namespace) (1, firstdone_decision_timestamp_seconds))",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "E"
        },
        {
         "expr": "max by (workload, workload_namespace, node) (firstdone_estimate_seconds{node=~\"$node\", term=\"startup\"} and on (instance, workload, workload_namespace) topk by (workload, workload_namespace) (1, firstdone_decision_timestamp_seconds))",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "F"
        },
        {
         "expr": "max by (workload, workload_namespace, node) (firstdone_estimate_seconds{node=~\"$node\", term=\"load\"} and on (instance, workload, workload_namespace) topk by (workload, workload_namespace) (1, firstdone_decision_timestamp_seconds))",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "G"
        },
        {
         "expr": "max by (workload, workload_namespace, node) (firstdone_estimate_seconds{node=~\"$node\", term=\"prefill\"} and on (instance, workload, workload_namespace) topk by (workload, workload_namespace) (1, firstdone_decision_timestamp_seconds))",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "H"
        },
        {
         "expr": "max by (workload, workload_namespace, node) (firstdone_estimate_seconds{node=~\"$node\", term=\"decode\"} and on (instance, workload, workload_namespace) topk by (workload, workload_namespace) (1, firstdone_decision_timestamp_seconds))",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "I"
        },
        {
         "expr": "max by (workload, workload_namespace, node) (firstdone_estimate_seconds{node=~\"$node\", term=\"train\"} and on (instance, workload, workload_namespace) topk by (workload, workload_namespace) (1, firstdone_decision_timestamp_seconds))",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "J"
        },
        {
         "expr": "max by (workload, workload_namespace, node) (firstdone_estimate_seconds{node=~\"$node\", term=\"run\"} and on (instance, workload, workload_namespace) topk by (workload, workload_namespace) (1, firstdone_decision_timestamp_seconds))",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "K"
        }
       ],
       "title": "Latest decisions",
       "transformations": [
        {
         "id": "merge",
         "options": {}
        },
        {
         "id": "organize",
         "options": {
          "excludeByName": {
           "Time": true
          },
          "indexByName": {
           "Value #A": 3,
           "Value #B": 4,
           "Value #C": 5,
           "Value #D": 6,
           "Value #E": 7,
           "Value #F": 8,
           "Value #G": 9,
           "Value #H": 10,
           "Value #I": 11,
           "Value #J": 12,
           "Value #K": 13,
           "node": 2,
           "workload": 1,
           "workload_namespace": 0
          },
          "renameByName": {
           "Value #A": "When",
           "Value #B": "Score",
           "Value #C": "Total",
           "Value #D": "Wait",
           "Value #E": "Pull",
           "Value #F": "Startup",
           "Value #G": "Load",
           "Value #H": "Prefill",
           "Value #I": "Decode",
           "Value #J": "Train",
           "Value #K": "Run",
           "node": "Node",
           "workload": "Pod",
           "workload_namespace": "Namespace"
          }
         }
        }
       ],
       "transparent": false,
       "type": "table"
      },
      {
       "collapsed": false,
       "gridPos": {
        "h": 1,
        "w": 24,
        "x": 0,
        "y": 31
       },
       "id": 13,
       "panels": [],
       "title": "The queue over time",
       "type": "row"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "A held pod is kept from a free GPU, and a queued one has none.",
       "fieldConfig": {
        "defaults": {
         "color": {
          "mode": "palette-classic"
         },
         "decimals": 0,
         "min": 0,
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 0,
        "y": 32
       },
       "id": 14,
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "multi",
         "sort": "desc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_queue_pods and on (instance) firstdone_leader == 1) by (state)",
         "instant": false,
         "legendFormat": "{{state}}",
         "range": true,
         "refId": "A"
        }
       ],
       "title": "Waiting pods by state",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Those that a waiting pod could use.",
       "fieldConfig": {
        "defaults": {
         "color": {
          "mode": "palette-classic"
         },
         "decimals": 0,
         "min": 0,
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 8,
        "y": 32
       },
       "id": 15,
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "multi",
         "sort": "desc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_idle_gpus and on (instance) firstdone_leader == 1) by (reason)",
         "instant": false,
         "legendFormat": "{{reason}}",
         "range": true,
         "refId": "A"
        }
       ],
       "title": "Idle GPUs by reason",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "They take the best free node, and never wait. `firstdone doctor` says what to change.",
       "fieldConfig": {
        "defaults": {
         "color": {
          "mode": "palette-classic"
         },
         "decimals": 0,
         "min": 0,
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 8,
        "x": 16,
        "y": 32
       },
       "id": 16,
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "multi",
         "sort": "desc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_unplanned_pods and on (instance) firstdone_leader == 1) by (reason)",
         "instant": false,
         "legendFormat": "{{reason}}",
         "range": true,
         "refId": "A"
        }
       ],
       "title": "Pending pods that are not planned",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Those that each namespace's pods hold.",
       "fieldConfig": {
        "defaults": {
         "color": {
          "mode": "palette-classic"
         },
         "decimals": 0,
         "min": 0,
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 12,
        "x": 0,
        "y": 40
       },
       "id": 17,
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "multi",
         "sort": "desc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_namespace_gpus and on (instance) firstdone_leader == 1) by (workload_namespace)",
         "instant": false,
         "legendFormat": "{{workload_namespace}}",
         "range": true,
         "refId": "A"
        }
       ],
       "title": "GPUs by team",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "How long each namespace's oldest pending GPU pod has waited.",
       "fieldConfig": {
        "defaults": {
         "color": {
          "mode": "palette-classic"
         },
         "min": 0,
         "unit": "s"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 12,
        "x": 12,
        "y": 40
       },
       "id": 18,
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "multi",
         "sort": "desc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_namespace_longest_wait_seconds and on (instance) firstdone_leader == 1) by (workload_namespace)",
         "instant": false,
         "legendFormat": "{{workload_namespace}}",
         "range": true,
         "refId": "A"
        }
       ],
       "title": "Longest wait by team",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "collapsed": false,
       "gridPos": {
        "h": 1,
        "w": 24,
        "x": 0,
        "y": 48
       },
       "id": 19,
       "panels": [],
       "title": "Holds and outcomes",
       "type": "row"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Pods kept from a free node because waiting for a better one should finish them sooner.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "text",
            "value": null
           }
          ]
         },
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 6,
        "x": 0,
        "y": 49
       },
       "id": 20,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_held_pods and on (instance) firstdone_leader == 1)",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Held pods",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "How long the oldest held pod has waited. Its max-wait bounds this.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "text",
            "value": null
           }
          ]
         },
         "unit": "s"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 6,
        "x": 6,
        "y": 49
       },
       "id": 21,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_longest_hold_seconds and on (instance) firstdone_leader == 1)",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Longest hold",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Entries in the table that finished pods have taught. `firstdone speeds` lists them.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "text",
            "value": null
           }
          ]
         },
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 6,
        "x": 12,
        "y": 49
       },
       "id": 22,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_speeds_entries and on (instance) firstdone_leader == 1)",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Learned speeds",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Nodes that have just failed to start pods, and so rank last. `firstdone nodes` names them.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "green",
            "value": null
           },
           {
            "color": "red",
            "value": 1
           }
          ]
         },
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 6,
        "x": 18,
        "y": 49
       },
       "id": 23,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum(max(firstdone_node_failing and on (instance) firstdone_leader == 1) by (node)) or vector(0)",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Failing nodes",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Pending counts every pod with no node yet, whichever scheduler it is for.",
       "fieldConfig": {
        "defaults": {
         "color": {
          "mode": "palette-classic"
         },
         "decimals": 0,
         "min": 0,
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 12,
        "x": 0,
        "y": 53
       },
       "id": 24,
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "multi",
         "sort": "desc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_held_pods and on (instance) firstdone_leader == 1)",
         "instant": false,
         "legendFormat": "held",
         "range": true,
         "refId": "A"
        },
        {
         "expr": "max(firstdone_pending_pods and on (instance) firstdone_leader == 1)",
         "instant": false,
         "legendFormat": "pending",
         "range": true,
         "refId": "B"
        }
       ],
       "title": "Held and pending pods",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "The time until each waiting pod finishes, summed: by the plan, and if each took the fastest free node in order of arrival. The gap is what planning gains, or would in the other modes.",
       "fieldConfig": {
        "defaults": {
         "color": {
          "mode": "palette-classic"
         },
         "min": 0,
         "unit": "s"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 12,
        "x": 12,
        "y": 53
       },
       "id": 25,
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "multi",
         "sort": "desc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_queue_remaining_seconds and on (instance) firstdone_leader == 1) by (order)",
         "instant": false,
         "legendFormat": "{{order}}",
         "range": true,
         "refId": "A"
        }
       ],
       "title": "Time left for the queue",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Annotated pods bound in the hour before each point that could not be held, by why.",
       "fieldConfig": {
        "defaults": {
         "color": {
          "mode": "palette-classic"
         },
         "decimals": 0,
         "min": 0,
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 12,
        "x": 0,
        "y": 61
       },
       "id": 26,
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "multi",
         "sort": "desc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum by (reason) (increase(firstdone_unplanned_placements_total[1h]))",
         "instant": false,
         "legendFormat": "{{reason}}",
         "range": true,
         "refId": "A"
        }
       ],
       "title": "Pods placed without planning",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Each node's mean score over the recent pods for which it was among the best 5.",
       "fieldConfig": {
        "defaults": {
         "color": {
          "mode": "palette-classic"
         },
         "max": 10,
         "min": 0,
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 12,
        "x": 12,
        "y": 61
       },
       "id": 27,
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "multi",
         "sort": "desc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "avg by (node) (max by (workload, workload_namespace, node) (firstdone_node_score{node=~\"$node\"} and on (instance, workload, workload_namespace) topk by (workload, workload_namespace) (1, firstdone_decision_timestamp_seconds)))",
         "instant": false,
         "legendFormat": "{{node}}",
         "range": true,
         "refId": "A"
        }
       ],
       "title": "Scores by node",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Estimated pods bound to each node since the extenders started.",
       "fieldConfig": {
        "defaults": {
         "displayName": "${__field.labels.node}",
         "min": 0,
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "blue",
            "value": null
           }
          ]
         },
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 12,
        "x": 0,
        "y": 69
       },
       "id": 28,
       "options": {
        "displayMode": "basic",
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": false
        },
        "maxVizHeight": 300,
        "minVizHeight": 16,
        "minVizWidth": 8,
        "namePlacement": "auto",
        "orientation": "horizontal",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showUnfilled": true,
        "sizing": "auto",
        "valueMode": "color"
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sort_desc(sum by (node) (firstdone_placements_total{node=~\"$node\"}))",
         "instant": true,
         "legendFormat": "{{node}}",
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Pods placed",
       "transparent": false,
       "type": "bargauge"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Run time of the pods that finished in the hour before each point, as estimated and as it was.",
       "fieldConfig": {
        "defaults": {
         "color": {
          "mode": "palette-classic"
         },
         "min": 0,
         "unit": "s"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 12,
        "x": 12,
        "y": 69
       },
       "id": 29,
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "multi",
         "sort": "desc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum(increase(firstdone_finished_estimated_seconds_total[1h]))",
         "instant": false,
         "legendFormat": "predicted",
         "range": true,
         "refId": "A"
        },
        {
         "expr": "sum(increase(firstdone_finished_actual_seconds_total[1h]))",
         "instant": false,
         "legendFormat": "actual",
         "range": true,
         "refId": "B"
        }
       ],
       "title": "Predicted against actual",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Of the pods that finished in the hour before each point. Above 100%, they ran longer than estimated. The lines should close in on 100% as speeds are learned.",
       "fieldConfig": {
        "defaults": {
         "color": {
          "mode": "palette-classic"
         },
         "min": 0,
         "unit": "percentunit"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 12,
        "x": 0,
        "y": 77
       },
       "id": 30,
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "multi",
         "sort": "desc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "histogram_quantile(0.9, sum by (le) (rate(firstdone_actual_to_estimate_ratio_bucket[1h])))",
         "instant": false,
         "legendFormat": "90th percentile",
         "range": true,
         "refId": "A"
        },
        {
         "expr": "histogram_quantile(0.5, sum by (le) (rate(firstdone_actual_to_estimate_ratio_bucket[1h])))",
         "instant": false,
         "legendFormat": "median",
         "range": true,
         "refId": "B"
        },
        {
         "expr": "histogram_quantile(0.1, sum by (le) (rate(firstdone_actual_to_estimate_ratio_bucket[1h])))",
         "instant": false,
         "legendFormat": "10th percentile",
         "range": true,
         "refId": "C"
        }
       ],
       "title": "Actual over predicted, pod by pod",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "The median error of each pod's first forecast, over the day before each point.",
       "fieldConfig": {
        "defaults": {
         "color": {
          "mode": "palette-classic"
         },
         "min": 0,
         "unit": "percentunit"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 6,
        "x": 12,
        "y": 77
       },
       "id": 31,
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "multi",
         "sort": "desc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "histogram_quantile(0.5, sum by (moment, le) (rate(firstdone_forecast_error_ratio_bucket[1d])))",
         "instant": false,
         "legendFormat": "{{moment}}",
         "range": true,
         "refId": "A"
        }
       ],
       "title": "How far off forecasts were",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "The same forecasts. Their ranges are meant to hold about 80% of the time.",
       "fieldConfig": {
        "defaults": {
         "color": {
          "mode": "palette-classic"
         },
         "min": 0,
         "unit": "percentunit"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 6,
        "x": 18,
        "y": 77
       },
       "id": 32,
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "multi",
         "sort": "desc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum by (moment) (rate(firstdone_forecasts_in_range_total[1d])) / sum by (moment) (rate(firstdone_forecast_error_ratio_count[1d]))",
         "instant": false,
         "legendFormat": "{{moment}}",
         "range": true,
         "refId": "A"
        }
       ],
       "title": "Forecasts whose range held",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "collapsed": false,
       "gridPos": {
        "h": 1,
        "w": 24,
        "x": 0,
        "y": 85
       },
       "id": 33,
       "panels": [],
       "title": "Nodes",
       "type": "row"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Cold loads read the disk, warm ones the page cache. The bottleneck is whichever of the disk, the loader and the link takes most of a load. These are the probe's figures: `firstdone nodes` adds those that an operator has declared.",
       "fieldConfig": {
        "defaults": {
         "custom": {
          "align": "auto",
          "inspect": false,
          "minWidth": 80
         },
         "unit": "none"
        },
        "overrides": [
         {
          "matcher": {
           "id": "byName",
           "options": "Cold load"
          },
          "properties": [
           {
            "id": "unit",
            "value": "Bps"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Warm load"
          },
          "properties": [
           {
            "id": "unit",
            "value": "Bps"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Link"
          },
          "properties": [
           {
            "id": "unit",
            "value": "Bps"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Cold bottleneck"
          },
          "properties": [
           {
            "id": "unit",
            "value": "none"
           },
           {
            "id": "mappings",
            "value": [
             {
              "options": {
               "1": {
                "text": "disk"
               },
               "2": {
                "text": "loader"
               },
               "3": {
                "text": "link"
               }
              },
              "type": "value"
             }
            ]
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Warm bottleneck"
          },
          "properties": [
           {
            "id": "unit",
            "value": "none"
           },
           {
            "id": "mappings",
            "value": [
             {
              "options": {
               "1": {
                "text": "disk"
               },
               "2": {
                "text": "loader"
               },
               "3": {
                "text": "link"
               }
              },
              "type": "value"
             }
            ]
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Disk, per GB"
          },
          "properties": [
           {
            "id": "unit",
            "value": "s"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "The rest, per GB"
          },
          "properties": [
           {
            "id": "unit",
            "value": "s"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Memory bandwidth"
          },
          "properties": [
           {
            "id": "unit",
            "value": "Bps"
           }
          ]
         }
        ]
       },
       "gridPos": {
        "h": 8,
        "w": 24,
        "x": 0,
        "y": 86
       },
       "id": 34,
       "options": {
        "cellHeight": "sm",
        "footer": {
         "countRows": false,
         "reducer": [],
         "show": false
        },
        "frameIndex": 0,
        "showHeader": true,
        "showTypeIcons": false,
        "sortBy": [
         {
          "desc": false,
          "displayName": "Node"
         }
        ]
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"cold\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "A"
        },
        {
         "expr": "max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"warm\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "B"
        },
        {
         "expr": "max by (node, device) (firstdone_probe_link_bytes_per_second{node=~\"$node\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "C"
        },
        {
         "expr": "1 + 0 * (clamp_min(1e9 / max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"cold\"}) - 1e9 / max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"warm\"}), 0) >= (1e9 / (max by (node, device) (firstdone_probe_link_bytes_per_second{node=~\"$node\"}) > max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"warm\"}) or max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"warm\"}) and max by (node, device) (firstdone_probe_link_bytes_per_second{node=~\"$node\"})) or 0 * max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"warm\"})) >= (1e9 / max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"warm\"}) - (1e9 / (max by (node, device) (firstdone_probe_link_bytes_per_second{node=~\"$node\"}) > max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"warm\"}) or max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"warm\"}) and max by (node, device) (firstdone_probe_link_bytes_per_second{node=~\"$node\"})) or 0 * max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"warm\"})))) or (2 + (2 * max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"warm\"}) > bool max by (node, device) (firstdone_probe_link_bytes_per_second{node=~\"$node\"})) or 2 + 0 * max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"warm\"})) and max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"cold\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "D"
        },
        {
         "expr": "(2 + (2 * max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"warm\"}) > bool max by (node, device) (firstdone_probe_link_bytes_per_second{node=~\"$node\"})) or 2 + 0 * max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"warm\"}))",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "E"
        },
        {
         "expr": "clamp_min(1e9 / max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"cold\"}) - 1e9 / max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"warm\"}), 0)",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "F"
        },
        {
         "expr": "1e9 / max by (node, device) (firstdone_probe_load_bytes_per_second{node=~\"$node\", cache=\"warm\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "G"
        },
        {
         "expr": "max by (node, device) (firstdone_probe_memory_bandwidth_bytes_per_second{node=~\"$node\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "H"
        }
       ],
       "title": "Load speeds and bottlenecks",
       "transformations": [
        {
         "id": "merge",
         "options": {}
        },
        {
         "id": "organize",
         "options": {
          "excludeByName": {
           "Time": true
          },
          "indexByName": {
           "Value #A": 2,
           "Value #B": 3,
           "Value #C": 4,
           "Value #D": 5,
           "Value #E": 6,
           "Value #F": 7,
           "Value #G": 8,
           "Value #H": 9,
           "device": 1,
           "node": 0
          },
          "renameByName": {
           "Value #A": "Cold load",
           "Value #B": "Warm load",
           "Value #C": "Link",
           "Value #D": "Cold bottleneck",
           "Value #E": "Warm bottleneck",
           "Value #F": "Disk, per GB",
           "Value #G": "The rest, per GB",
           "Value #H": "Memory bandwidth",
           "device": "Device",
           "node": "Node"
          }
         }
        }
       ],
       "transparent": false,
       "type": "table"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "The PCIe link during a copy, beside the most that the card and its slot allow. A healthy link measures about 84% of its rate on paper.",
       "fieldConfig": {
        "defaults": {
         "custom": {
          "align": "auto",
          "inspect": false,
          "minWidth": 80
         },
         "unit": "none"
        },
        "overrides": [
         {
          "matcher": {
           "id": "byName",
           "options": "Live generation"
          },
          "properties": [
           {
            "id": "unit",
            "value": "none"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Card's generation"
          },
          "properties": [
           {
            "id": "unit",
            "value": "none"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Slot's generation"
          },
          "properties": [
           {
            "id": "unit",
            "value": "none"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Live width"
          },
          "properties": [
           {
            "id": "unit",
            "value": "prefix:x"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Card's width"
          },
          "properties": [
           {
            "id": "unit",
            "value": "prefix:x"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Slot's width"
          },
          "properties": [
           {
            "id": "unit",
            "value": "prefix:x"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "On paper"
          },
          "properties": [
           {
            "id": "unit",
            "value": "Bps"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Measured share"
          },
          "properties": [
           {
            "id": "unit",
            "value": "percentunit"
           },
           {
            "id": "thresholds",
            "value": {
             "mode": "absolute",
             "steps": [
              {
               "color": "red",
               "value": null
              },
              {
               "color": "green",
               "value": 0.65
              }
             ]
            }
           },
           {
            "id": "custom.cellOptions",
            "value": {
             "type": "color-text"
            }
           }
          ]
         }
        ]
       },
       "gridPos": {
        "h": 8,
        "w": 24,
        "x": 0,
        "y": 94
       },
       "id": 35,
       "options": {
        "cellHeight": "sm",
        "footer": {
         "countRows": false,
         "reducer": [],
         "show": false
        },
        "frameIndex": 0,
        "showHeader": true,
        "showTypeIcons": false,
        "sortBy": []
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max by (node, device) (firstdone_probe_link_generation{node=~\"$node\", reading=\"loaded\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "A"
        },
        {
         "expr": "max by (node, device) (firstdone_probe_link_generation{node=~\"$node\", reading=\"card\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "B"
        },
        {
         "expr": "max by (node, device) (firstdone_probe_link_generation{node=~\"$node\", reading=\"slot\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "C"
        },
        {
         "expr": "max by (node, device) (firstdone_probe_link_width_lanes{node=~\"$node\", reading=\"loaded\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "D"
        },
        {
         "expr": "max by (node, device) (firstdone_probe_link_width_lanes{node=~\"$node\", reading=\"card\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "E"
        },
        {
         "expr": "max by (node, device) (firstdone_probe_link_width_lanes{node=~\"$node\", reading=\"slot\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "F"
        },
        {
         "expr": "max by (node, device) (firstdone_probe_link_paper_bytes_per_second{node=~\"$node\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "G"
        },
        {
         "expr": "max by (node, device) (firstdone_probe_link_bytes_per_second{node=~\"$node\"}) / max by (node, device) (firstdone_probe_link_paper_bytes_per_second{node=~\"$node\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "H"
        },
        {
         "expr": "max by (node, device) (firstdone_probe_link_bytes_per_second{node=~\"$node\"}) / max by (node, device) (firstdone_probe_link_paper_bytes_per_second{node=~\"$node\"}) or 2 + 0 * (max by (node, device) (firstdone_probe_link_generation{node=~\"$node\"}) or max by (node, device) (firstdone_probe_link_width_lanes{node=~\"$node\"}))",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "I"
        }
       ],
       "title": "Live against maximum link",
       "transformations": [
        {
         "id": "merge",
         "options": {}
        },
        {
         "id": "sortBy",
         "options": {
          "sort": [
           {
            "field": "Value #I"
           }
          ]
         }
        },
        {
         "id": "organize",
         "options": {
          "excludeByName": {
           "Time": true,
           "Value #I": true
          },
          "indexByName": {
           "Value #A": 2,
           "Value #B": 3,
           "Value #C": 4,
           "Value #D": 5,
           "Value #E": 6,
           "Value #F": 7,
           "Value #G": 8,
           "Value #H": 9,
           "device": 1,
           "node": 0
          },
          "renameByName": {
           "Value #A": "Live generation",
           "Value #B": "Card's generation",
           "Value #C": "Slot's generation",
           "Value #D": "Live width",
           "Value #E": "Card's width",
           "Value #F": "Slot's width",
           "Value #G": "On paper",
           "Value #H": "Measured share",
           "device": "Device",
           "node": "Node"
          }
         }
        }
       ],
       "transparent": false,
       "type": "table"
      },
      {
       "collapsed": false,
       "gridPos": {
        "h": 1,
        "w": 24,
        "x": 0,
        "y": 102
       },
       "id": 36,
       "panels": [],
       "title": "Health",
       "type": "row"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Replicas that have seen the whole cluster. With none, Kubernetes schedules by itself.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "red",
            "value": null
           },
           {
            "color": "green",
            "value": 1
           }
          ]
         },
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 4,
        "x": 0,
        "y": 103
       },
       "id": 37,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum(firstdone_synced) or vector(0)",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Extenders ready",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Only the leading scheduler calls its extender. There should be one.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "red",
            "value": null
           },
           {
            "color": "green",
            "value": 1
           },
           {
            "color": "orange",
            "value": 2
           }
          ]
         },
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 4,
        "x": 4,
        "y": 103
       },
       "id": 38,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum(firstdone_leader) or vector(0)",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Leaders",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Replicas whose watch of nodes or pods is failing. They hold no pod until it is back.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "green",
            "value": null
           },
           {
            "color": "red",
            "value": 1
           }
          ]
         },
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 4,
        "x": 8,
        "y": 103
       },
       "id": 39,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum(firstdone_stale)",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Stale extenders",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Probes that Prometheus finds and cannot scrape.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "green",
            "value": null
           },
           {
            "color": "red",
            "value": 1
           }
          ]
         },
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 4,
        "x": 12,
        "y": 103
       },
       "id": 40,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum(1 - up{job=\"firstdone-probe\", node=~\"$node\"})",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Probes down",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Nodes with a bad annotation or an unreadable profile. `firstdone doctor` names them.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "green",
            "value": null
           },
           {
            "color": "red",
            "value": 1
           }
          ]
         },
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 4,
        "x": 16,
        "y": 103
       },
       "id": 41,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max(firstdone_nodes_with_warnings)",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Nodes with warnings",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "Warning Events about pods' annotations, over the time range.",
       "fieldConfig": {
        "defaults": {
         "thresholds": {
          "mode": "absolute",
          "steps": [
           {
            "color": "green",
            "value": null
           },
           {
            "color": "red",
            "value": 1
           }
          ]
         },
         "unit": "none"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 4,
        "w": 4,
        "x": 20,
        "y": 103
       },
       "id": 42,
       "options": {
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "percentChangeColorMode": "standard",
        "reduceOptions": {
         "calcs": [
          "lastNotNull"
         ]
        },
        "showPercentChange": false,
        "textMode": "auto",
        "wideLayout": true
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "round(sum(increase(firstdone_bad_annotations_total[$__range])))",
         "instant": true,
         "range": false,
         "refId": "A"
        }
       ],
       "title": "Bad pod annotations",
       "transparent": false,
       "type": "stat"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "The 99th percentile of the time taken to answer kube-scheduler, which gives up after 2 s.",
       "fieldConfig": {
        "defaults": {
         "color": {
          "mode": "palette-classic"
         },
         "min": 0,
         "unit": "s"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 12,
        "x": 0,
        "y": 107
       },
       "id": 43,
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "multi",
         "sort": "desc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "histogram_quantile(0.99, sum by (verb, le) (rate(firstdone_request_duration_seconds_bucket[$__rate_interval])))",
         "instant": false,
         "legendFormat": "{{verb}}",
         "range": true,
         "refId": "A"
        }
       ],
       "title": "Extender latency",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "After an exception Kubernetes places the pod alone. A lost write is an estimate, an Event or a wake that never reached the API server.",
       "fieldConfig": {
        "defaults": {
         "color": {
          "mode": "palette-classic"
         },
         "min": 0,
         "unit": "ops"
        },
        "overrides": []
       },
       "gridPos": {
        "h": 8,
        "w": 12,
        "x": 12,
        "y": 107
       },
       "id": 44,
       "options": {
        "legend": {
         "calcs": [],
         "displayMode": "list",
         "placement": "bottom",
         "showLegend": true
        },
        "tooltip": {
         "mode": "multi",
         "sort": "desc"
        }
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "sum(rate(firstdone_errors_total[$__rate_interval]))",
         "instant": false,
         "legendFormat": "exceptions",
         "range": true,
         "refId": "A"
        },
        {
         "expr": "sum(rate(firstdone_bad_requests_total[$__rate_interval]))",
         "instant": false,
         "legendFormat": "bad requests",
         "range": true,
         "refId": "B"
        },
        {
         "expr": "sum(rate(firstdone_watch_failures_total[$__rate_interval]))",
         "instant": false,
         "legendFormat": "broken watches",
         "range": true,
         "refId": "C"
        },
        {
         "expr": "sum(rate(firstdone_writes_total{result=~\"failed|dropped\"}[$__rate_interval]))",
         "instant": false,
         "legendFormat": "lost writes",
         "range": true,
         "refId": "D"
        }
       ],
       "title": "Extender faults",
       "transparent": false,
       "type": "timeseries"
      },
      {
       "datasource": {
        "type": "prometheus",
        "uid": "${datasource}"
       },
       "description": "A probe measures each device once a day, and waits while a pod is using it. `firstdone nodes` says why a collector failed or a figure is flagged.",
       "fieldConfig": {
        "defaults": {
         "custom": {
          "align": "auto",
          "inspect": false,
          "minWidth": 80
         },
         "unit": "none"
        },
        "overrides": [
         {
          "matcher": {
           "id": "byName",
           "options": "Up"
          },
          "properties": [
           {
            "id": "unit",
            "value": "none"
           },
           {
            "id": "thresholds",
            "value": {
             "mode": "absolute",
             "steps": [
              {
               "color": "red",
               "value": null
              },
              {
               "color": "green",
               "value": 1
              }
             ]
            }
           },
           {
            "id": "custom.cellOptions",
            "value": {
             "type": "color-text"
            }
           },
           {
            "id": "mappings",
            "value": [
             {
              "options": {
               "0": {
                "text": "no"
               },
               "1": {
                "text": "yes"
               }
              },
              "type": "value"
             }
            ]
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Reaches the API server"
          },
          "properties": [
           {
            "id": "unit",
            "value": "none"
           },
           {
            "id": "thresholds",
            "value": {
             "mode": "absolute",
             "steps": [
              {
               "color": "red",
               "value": null
              },
              {
               "color": "green",
               "value": 1
              }
             ]
            }
           },
           {
            "id": "custom.cellOptions",
            "value": {
             "type": "color-text"
            }
           },
           {
            "id": "mappings",
            "value": [
             {
              "options": {
               "0": {
                "text": "no"
               },
               "1": {
                "text": "yes"
               }
              },
              "type": "value"
             }
            ]
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Failing collectors"
          },
          "properties": [
           {
            "id": "unit",
            "value": "none"
           },
           {
            "id": "thresholds",
            "value": {
             "mode": "absolute",
             "steps": [
              {
               "color": "green",
               "value": null
              },
              {
               "color": "red",
               "value": 1
              }
             ]
            }
           },
           {
            "id": "custom.cellOptions",
            "value": {
             "type": "color-text"
            }
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Oldest figure"
          },
          "properties": [
           {
            "id": "unit",
            "value": "s"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Devices waiting"
          },
          "properties": [
           {
            "id": "unit",
            "value": "none"
           }
          ]
         },
         {
          "matcher": {
           "id": "byName",
           "options": "Flagged figures"
          },
          "properties": [
           {
            "id": "unit",
            "value": "none"
           }
          ]
         }
        ]
       },
       "gridPos": {
        "h": 8,
        "w": 24,
        "x": 0,
        "y": 115
       },
       "id": 45,
       "options": {
        "cellHeight": "sm",
        "footer": {
         "countRows": false,
         "reducer": [],
         "show": false
        },
        "frameIndex": 0,
        "showHeader": true,
        "showTypeIcons": false,
        "sortBy": [
         {
          "desc": false,
          "displayName": "Up"
         },
         {
          "desc": true,
          "displayName": "Failing collectors"
         }
        ]
       },
       "repeatDirection": "h",
       "targets": [
        {
         "expr": "max by (node) (up{job=\"firstdone-probe\", node=~\"$node\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "A"
        },
        {
         "expr": "max by (node) (firstdone_probe_api_server_up{node=~\"$node\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "B"
        },
        {
         "expr": "sum by (node) (1 - firstdone_probe_collector_success{node=~\"$node\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "C"
        },
        {
         "expr": "time() - min by (node) (firstdone_probe_collector_last_success_timestamp_seconds{node=~\"$node\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "D"
        },
        {
         "expr": "sum by (node) (firstdone_probe_device_skipped{node=~\"$node\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "E"
        },
        {
         "expr": "sum by (node) (firstdone_probe_figure_flagged{node=~\"$node\"})",
         "format": "table",
         "instant": true,
         "range": false,
         "refId": "F"
        }
       ],
       "title": "Probes",
       "transformations": [
        {
         "id": "merge",
         "options": {}
        },
        {
         "id": "organize",
         "options": {
          "excludeByName": {
           "Time": true
          },
          "indexByName": {
           "Value #A": 1,
           "Value #B": 2,
           "Value #C": 3,
           "Value #D": 4,
           "Value #E": 5,
           "Value #F": 6,
           "node": 0
          },
          "renameByName": {
           "Value #A": "Up",
           "Value #B": "Reaches the API server",
           "Value #C": "Failing collectors",
           "Value #D": "Oldest figure",
           "Value #E": "Devices waiting",
           "Value #F": "Flagged figures",
           "node": "Node"
          }
         }
        }
       ],
       "transparent": false,
       "type": "table"
      }
     ],
     "refresh": "30s",
     "schemaVersion": 41,
     "tags": [
      "firstdone",
      "kubernetes",
      "gpu"
     ],
     "templating": {
      "list": [
       {
        "allowCustomValue": true,
        "auto": false,
        "auto_count": 30,
        "auto_min": "10s",
        "includeAll": false,
        "label": "Data source",
        "multi": false,
        "name": "datasource",
        "query": "prometheus",
        "skipUrlSync": false,
        "type": "datasource"
       },
       {
        "allValue": ".+",
        "allowCustomValue": true,
        "auto": false,
        "auto_count": 30,
        "auto_min": "10s",
        "current": {
         "text": "All",
         "value": "$__all"
        },
        "datasource": {
         "type": "prometheus",
         "uid": "${datasource}"
        },
        "includeAll": true,
        "label": "Node",
        "multi": true,
        "name": "node",
        "query": "label_values({__name__=~\"up|firstdone_node_score|firstdone_placements_total\", job=~\"firstdone(-probe)?\"}, node)",
        "refresh": 2,
        "skipUrlSync": false,
        "sort": 7,
        "type": "query"
       }
      ]
     },
     "time": {
      "from": "now-1h",
      "to": "now"
     },
     "timezone": "browser",
     "title": "firstdone",
     "uid": "firstdone"
    }
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: firstdone
    grafana_dashboard: "1"
  name: firstdone-dashboard
  namespace: firstdone
---
apiVersion: v1
data:
  scheduler-config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    profiles:
      - schedulerName: firstdone
    leaderElection:
      leaderElect: true
      resourceNamespace: "firstdone"
      resourceName: firstdone
    # The default of 50 caps the scheduler at about 55 pods a second.
    clientConnection:
      qps: 500
      burst: 1000
    # Above 100 nodes the default shows the extender only a sample, which may miss the fastest node.
    percentageOfNodesToScore: 100
    # A held pod is refused again and again on purpose, so its backoff must not grow.
    podInitialBackoffSeconds: 1
    podMaxBackoffSeconds: 1
    extenders:
      # No managedResources: MIG slices, shared GPUs and CPU-only jobs are estimated too.
      - urlPrefix: http://127.0.0.1:8888
        filterVerb: filter
        prioritizeVerb: prioritize
        preemptVerb: preempt
        # One point then outweighs all the default plugins together, which are left to break ties.
        weight: 200
        nodeCacheCapable: true
        # If the extender is down or slow, Kubernetes schedules as it would without it.
        ignorable: true
        httpTimeout: 2s
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone-scheduler-498744b9m2
  namespace: firstdone
---
apiVersion: v1
kind: Secret
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone-webhook
  namespace: firstdone
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone-webhook
  namespace: firstdone
spec:
  ports:
  - name: webhook
    port: 443
    targetPort: webhook
  selector:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/name: firstdone
---
apiVersion: scheduling.k8s.io/v1
description: Keeps the firstdone scheduler from being preempted by the pods it schedules.
kind: PriorityClass
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone-scheduler
value: 1000000000
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/name: firstdone
  name: firstdone
  namespace: firstdone
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: scheduler
      app.kubernetes.io/name: firstdone
  template:
    metadata:
      annotations:
        kubectl.kubernetes.io/default-container: extender
      labels:
        app.kubernetes.io/component: scheduler
        app.kubernetes.io/name: firstdone
    spec:
      containers:
      - args:
        - serve
        - --listen=127.0.0.1:8888
        - --metrics-listen=:9888
        - --lease=firstdone/firstdone
        - --webhook-listen=:10250
        - --namespace=firstdone
        image: localhost/firstdone-extender:0.1.0
        lifecycle:
          preStop:
            sleep:
              seconds: 3
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
          timeoutSeconds: 5
        name: extender
        ports:
        - containerPort: 9888
          name: metrics
        - containerPort: 10250
          name: webhook
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 5
          timeoutSeconds: 3
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 100m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 60
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 2
        volumeMounts:
        - mountPath: /tmp
          name: tmp
      - args:
        - --config=/etc/firstdone/scheduler-config.yaml
        - --pod-max-in-unschedulable-pods-duration=30s
        command:
        - kube-scheduler
        image: registry.k8s.io/kube-scheduler:v1.34.3
        livenessProbe:
          httpGet:
            path: /healthz
            port: https
            scheme: HTTPS
          initialDelaySeconds: 15
          timeoutSeconds: 5
        name: kube-scheduler
        ports:
        - containerPort: 10259
          name: https
        readinessProbe:
          httpGet:
            path: /healthz
            port: https
            scheme: HTTPS
          periodSeconds: 5
          timeoutSeconds: 3
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /etc/firstdone
          name: config
          readOnly: true
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: firstdone-scheduler
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: firstdone
      tolerations:
      - effect: NoSchedule
        key: nvidia.com/gpu
        operator: Exists
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: scheduler
            app.kubernetes.io/name: firstdone
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - configMap:
          name: firstdone-scheduler-498744b9m2
        name: config
      - emptyDir:
          medium: Memory
          sizeLimit: 1Mi
        name: tmp
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone
  namespace: firstdone
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/component: scheduler
      app.kubernetes.io/name: firstdone
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone-probe
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username == 'system:serviceaccount:firstdone-probe:firstdone-probe'
    name: sent-by-a-probe
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - nodes
  validations:
  - expression: request.name in variables.tokenNodes
    message: a firstdone probe may change only the node that its pod runs on
    reason: Forbidden
  - expression: oldObject.?spec == object.?spec && oldObject.metadata.?labels == object.metadata.?labels
      && oldObject.metadata.?finalizers == object.metadata.?finalizers && oldObject.metadata.?ownerReferences
      == object.metadata.?ownerReferences
    message: a firstdone probe may change nothing but annotations
    reason: Forbidden
  - expression: '[variables.before, variables.after].all(annotations, annotations.all(key,
      variables.before[?key] == variables.after[?key] || key.startsWith(''probe.firstdone.dev/'')))'
    message: a firstdone probe may change only annotations under probe.firstdone.dev/
    reason: Forbidden
  variables:
  - expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    name: tokenNodes
  - expression: oldObject.metadata.?annotations.orValue({})
    name: before
  - expression: object.metadata.?annotations.orValue({})
    name: after
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone-probe
spec:
  policyName: firstdone-probe
  validationActions:
  - Deny
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  labels:
    app.kubernetes.io/component: probe
    app.kubernetes.io/name: firstdone
  name: firstdone-probe
  namespace: firstdone-probe
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: probe
      app.kubernetes.io/name: firstdone
  template:
    metadata:
      labels:
        app.kubernetes.io/component: probe
        app.kubernetes.io/name: firstdone
    spec:
      containers:
      - args:
        - run
        - --node-name=$(NODE_NAME)
        - --models-dir=/models
        - --size=4Gi
        - --metrics-listen=:9889
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        - name: NVIDIA_VISIBLE_DEVICES
          value: all
        - name: NVIDIA_DRIVER_CAPABILITIES
          value: compute,utility
        image: localhost/firstdone-probe:0.1.0
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 30
          timeoutSeconds: 10
        name: probe
        ports:
        - containerPort: 9889
          name: metrics
        resources:
          limits:
            memory: 8Gi
          requests:
            cpu: 50m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            add:
            - DAC_OVERRIDE
            - FOWNER
            drop:
            - ALL
          readOnlyRootFilesystem: true
          runAsUser: 0
        startupProbe:
          failureThreshold: 60
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 2
        volumeMounts:
        - mountPath: /models
          mountPropagation: HostToContainer
          name: models
        - mountPath: /tmp
          name: tmp
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: firstdone-probe
      tolerations:
      - effect: NoSchedule
        key: nvidia.com/gpu
        operator: Exists
      volumes:
      - hostPath:
          path: /var/lib/models
          type: DirectoryOrCreate
        name: models
      - emptyDir:
          sizeLimit: 256Mi
        name: tmp
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: firstdone
  namespace: firstdone
spec:
  ingress:
  - from:
    - namespaceSelector:
        matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: In
          values:
          - monitoring
          - observability
          - prometheus
          - kube-prometheus-stack
          - cattle-monitoring-system
          - openshift-monitoring
          - openshift-user-workload-monitoring
          - gmp-system
          - gke-gmp-system
          - kube-system
    - podSelector:
        matchLabels:
          app.kubernetes.io/component: monitoring
          app.kubernetes.io/name: firstdone
    ports:
    - port: 9888
  - ports:
    - port: 10250
    - port: 10259
  podSelector:
    matchLabels:
      app.kubernetes.io/component: scheduler
      app.kubernetes.io/name: firstdone
  policyTypes:
  - Ingress
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  labels:
    app.kubernetes.io/name: firstdone
  name: zz-firstdone
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: firstdone-webhook
      namespace: firstdone
      path: /route/gpu
  failurePolicy: Ignore
  matchConditions:
  - expression: object.spec.?nodeName.orValue('') == '' && object.spec.schedulerName
      == 'default-scheduler'
    name: has-no-node-and-names-no-other-scheduler
  - expression: size(object.spec.?resourceClaims.orValue([])) > 0 || [object.spec.containers,
      object.spec.?initContainers.orValue([])].exists(containers, containers.exists(container,
      container.?resources.?limits.orValue({}).exists(name, name.contains('/'))))
    name: asks-for-a-device
  name: namespaces.firstdone.dev
  namespaceSelector:
    matchExpressions:
    - key: firstdone.dev/schedule
      operator: In
      values:
      - "true"
      - "True"
      - "TRUE"
  objectSelector:
    matchExpressions:
    - key: firstdone.dev/schedule
      operator: NotIn
      values:
      - "false"
      - "False"
      - "FALSE"
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
  sideEffects: None
  timeoutSeconds: 3
