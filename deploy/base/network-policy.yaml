# Written by `make manifests` from deploy/chart. A change that is made here lasts until that is run.
# The metrics name the pods of every team. Kubernetes always admits the pod's own node, and so the kubelet's probes.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: firstdone
  namespace: "firstdone"
  labels:
    app.kubernetes.io/name: firstdone
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: firstdone
      app.kubernetes.io/component: scheduler
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9888}]
      from:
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
        # deploy/monitoring/standalone
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: firstdone
              app.kubernetes.io/component: monitoring
    # No selector can name the API server, which calls the webhook. kube-scheduler's port asks for a token.
    - ports: [{port: 10250}, {port: 10259}]
