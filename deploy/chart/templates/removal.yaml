# Stops `helm uninstall` while a pod waits for firstdone. `--no-hooks` forces it.
apiVersion: batch/v1
kind: Job
metadata:
  # Named for what its pod is made from: `helm template | kubectl apply` creates it, and cannot change a Job.
  name: firstdone-removal-{{ list .Values .Chart.Version (.Files.Get "files/images.yaml") | toJson | sha256sum | trunc 8 }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 120
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        {{- include "firstdone.selector" "removal" | nindent 8 }}
        # A service mesh's proxy would keep the Job from ending.
        sidecar.istio.io/inject: "false"
      annotations:
        linkerd.io/inject: disabled
    spec:
      serviceAccountName: firstdone
      restartPolicy: Never
      {{- include "firstdone.placement" (list . .Values.scheduler) | nindent 6 }}
      {{- include "firstdone.restrictedPod" . | nindent 6 }}
      containers:
        - name: check
          {{- include "firstdone.image" (list . "extender") | nindent 10 }}
          command: [python3, -m, firstdone.cli.removal]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 512Mi}
          {{- include "firstdone.restricted" . | nindent 10 }}
