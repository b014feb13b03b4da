# A stock kube-scheduler, with the extender beside it on the pod's loopback.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: firstdone
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
    app.kubernetes.io/component: scheduler
spec:
  replicas: {{ .Values.scheduler.replicas }}
  selector:
    matchLabels:
      {{- include "firstdone.selector" "scheduler" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "firstdone.selector" "scheduler" | nindent 8 }}
        {{- with .Values.scheduler.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        {{- toYaml .Values.scheduler.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: firstdone
      priorityClassName: firstdone-scheduler
      {{- include "firstdone.placement" (list . .Values.scheduler) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "firstdone.selector" "scheduler" | nindent 14 }}
      {{- include "firstdone.restrictedPod" . | nindent 6 }}
      containers:
        # Not an init sidecar: the scheduler must start even when the extender cannot.
        - name: extender
          {{- include "firstdone.image" (list . "extender") | nindent 10 }}
          args:
            - serve
            - --listen=127.0.0.1:8888
            - --metrics-listen=:9888
            - --lease={{ .Release.Namespace }}/firstdone
            - --webhook-listen=:{{ .Values.routing.port }}
            - --namespace={{ .Release.Namespace }}
            {{- if ne .Values.mode "plan" }}
            - --mode={{ .Values.mode }}
            {{- end }}
            {{- if ne .Values.defaultMaxWait "auto" }}
            - --default-max-wait={{ .Values.defaultMaxWait }}
            {{- end }}
            {{- range .Values.extender.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9888}
            - {name: webhook, containerPort: {{ .Values.routing.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          # The webhook answers until its Service has let go of the pod, so that a rollout misses no pod.
          lifecycle:
            preStop:
              sleep: {seconds: 3}
          resources:
            {{- toYaml .Values.extender.resources | nindent 12 }}
          {{- include "firstdone.restricted" . | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
        - name: kube-scheduler
          {{- include "firstdone.image" (list . "kubeScheduler") | nindent 10 }}
          command: [kube-scheduler]
          args:
            - --config=/etc/firstdone/scheduler-config.yaml
            # Pods held when the extender dies wait for this retry, which is five minutes by default.
            - --pod-max-in-unschedulable-pods-duration=30s
            {{- range .Values.kubeScheduler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 10259}
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            initialDelaySeconds: 15
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.kubeScheduler.resources | nindent 12 }}
          {{- include "firstdone.restricted" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/firstdone, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ include "firstdone.schedulerConfigMap" . }}}
        # OpenSSL reads the webhook's key only from a file, which must not reach a disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: firstdone
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "firstdone.selector" "scheduler" | nindent 6 }}
---
# The highest priority outside the system classes, which some managed clusters keep for kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: firstdone-scheduler
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
value: 1000000000
description: Keeps the firstdone scheduler from being preempted by the pods it schedules.
