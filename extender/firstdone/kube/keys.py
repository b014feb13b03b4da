"""The names of everything firstdone reads from or writes to Kubernetes objects."""

SCHEDULER_NAME = "firstdone"
# Where it is installed by default. `Api.home` says where it really is.
NAMESPACE = "firstdone"
PROBE_NAMESPACE = "firstdone-probe"
# The MutatingWebhookConfiguration. The chart's routing.yaml says why it sorts last.
WEBHOOKS = "zz-firstdone"
SCHEDULER_PODS = "app.kubernetes.io/name=firstdone,app.kubernetes.io/component=scheduler"

PREFIX = "firstdone.dev/"
# Written on pods by the extender.
ESTIMATE = PREFIX + "estimate"
WOKEN = PREFIX + "woken"
FORECAST = PREFIX + "forecast"
HELD_SINCE = PREFIX + "held-since"

# A label: "true" on a namespace routes its GPU pods to firstdone, and "false" on a pod keeps it out.
SCHEDULE = PREFIX + "schedule"
# Written on a namespace by an operator: its weight among namespaces.
SHARE = PREFIX + "share"
# Written on a running pod by its job.
PROGRESS = PREFIX + "progress"
# Written on nodes by an operator, for the probe.
MODELS_DIR = PREFIX + "models-dir"
REMEASURE = PREFIX + "remeasure"

PROBE_PREFIX = "probe.firstdone.dev/"
PROFILE = PROBE_PREFIX + "profile"
SUMMARY = PROBE_PREFIX + "summary"
MODELS = PROBE_PREFIX + "models"

# These begin the reason for a hold, which kube-scheduler copies into the pod's status.
REASON_PREFIX = "firstdone: "
WAITING = "waiting"

GPU_RESOURCE = "nvidia.com/gpu"
