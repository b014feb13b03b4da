"""The names of everything firstdone reads from or writes to Kubernetes objects."""

SCHEDULER_NAME = "firstdone"
NAMESPACE = "firstdone"
PROBE_NAMESPACE = "firstdone-probe"

PREFIX = "firstdone.dev/"
# Written on pods by the extender.
ESTIMATE = PREFIX + "estimate"
WOKEN = PREFIX + "woken"
# Written on nodes by an operator, for the probe.
MODELS_DIR = PREFIX + "models-dir"
REMEASURE = PREFIX + "remeasure"

PROBE_PREFIX = "probe.firstdone.dev/"
PROFILE = PROBE_PREFIX + "profile"
SUMMARY = PROBE_PREFIX + "summary"
MODELS = PROBE_PREFIX + "models"

# These begin the reason for a hold, which kube-scheduler copies into the pod's status.
REASON_PREFIX = "firstdone: "
WAITING = "waiting about"

GPU_RESOURCE = "nvidia.com/gpu"
