# The chart does not own its release's namespace, so that removing it leaves what was learned.
apiVersion: v1
kind: Namespace
metadata:
  name: firstdone
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
