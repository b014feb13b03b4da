# Written by `make manifests` from deploy/chart. A change that is made here lasts until that is run.
# The dashboard and the alerts rely on these two job names.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: firstdone
  namespace: "firstdone"
  labels:
    app.kubernetes.io/name: firstdone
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
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: firstdone-probe
  namespace: firstdone-probe
  labels:
    app.kubernetes.io/name: firstdone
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
