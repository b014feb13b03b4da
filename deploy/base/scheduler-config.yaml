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
