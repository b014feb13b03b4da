# How the probe finds the GPU nodes and sees their GPUs: one of generic, gpu-operator, k3s, gke, eks,
# eks-bottlerocket, aks, amd and cpu-only. generic probes every Linux node, with the default container runtime.
platform: generic

# plan may hold a pod for a faster GPU, score only ranks the free nodes, and shadow only records what it would do.
mode: plan

# The longest hold of a pod that has no max-wait of its own: a duration such as 1h, or auto to follow the jobs' lengths.
defaultMaxWait: auto

# The folder on each node that workloads load their models from. It is made if it is missing.
modelsDir: /var/lib/models

# Unless you name them, firstdone's images are those that `deploy/images` last pushed or saved, and kube-scheduler is
# registry.k8s.io's, of the cluster's version. A tag may end in a digest: 0.1.0@sha256:...
images:
  extender: {repository: "", tag: ""}
  probe: {repository: "", tag: ""}
  kubeScheduler: {repository: "", tag: ""}
  pullPolicy: ""
  # Such as [{name: my-registry}]. Each Secret must be in the release's namespace and in firstdone-probe.
  pullSecrets: []

# The pod that holds kube-scheduler and the extender.
scheduler:
  replicas: 2
  # These are added to the toleration of nvidia.com/gpu.
  tolerations: []
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  podAnnotations:
    kubectl.kubernetes.io/default-container: extender
  podLabels: {}

extender:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  # More flags for `firstdone serve`, such as [--tie=0.05].
  extraArgs: []

kubeScheduler:
  # No memory limit: its cache grows with the cluster, and every firstdone pod waits while it restarts.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  extraArgs: []

# These are laid over the platform's, which files/platforms.yaml shows. An empty value changes nothing, null removes,
# and lists are added to.
probe:
  # Without it, nodes have only the figures that you declare.
  enabled: true
  runtimeClassName: ""
  tolerations: []
  nodeSelector: {}
  affinity: {}
  podAnnotations: {}
  podLabels: {}
  # Keep the memory limit well above the test file's size, or a warm load is partly cold.
  resources: {}
  # More flags for `firstdone-probe run`, such as [--size=1Gi].
  extraArgs: []
  env: []
  volumes: []
  volumeMounts: []

# The GPU pods of a namespace labelled firstdone.dev/schedule=true always go to firstdone.
routing:
  # So do the pods of other namespaces that have an annotation under firstdone.dev/.
  enabled: false
  # The webhook's, in the pod. Private clusters' firewalls let the API server reach this one, since kubelets use it.
  port: 10250

progress:
  # The namespaces whose pods' logs the extender may read, for how far their jobs have come. Each must exist.
  namespaces: []

# The metrics name the pods of every team, so only these namespaces may read them.
networkPolicy:
  enabled: true
  # Add your Prometheus's here, unless it is among those below.
  namespaces: []
  monitoringNamespaces:
    - monitoring
    - observability
    - prometheus
    - kube-prometheus-stack
    - cattle-monitoring-system
    - openshift-monitoring
    - openshift-user-workload-monitoring
    # Google's and Azure's managed collectors.
    - gmp-system
    - gke-gmp-system
    - kube-system

monitoring:
  # A ConfigMap that a Grafana sidecar finds.
  dashboard:
    enabled: true
    labels:
      grafana_dashboard: "1"
  # PodMonitors and the alerts, for the Prometheus Operator.
  operator:
    enabled: false
    labels:
      # kube-prometheus-stack ignores them unless this is its own release's name: see `helm list -A`.
      release: kube-prometheus-stack
