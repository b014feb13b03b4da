# Written by `make manifests` from deploy/chart. A change that is made here lasts until that is run.
# The highest priority outside the system classes, which some managed clusters keep for kube-system.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: firstdone-scheduler
  labels:
    app.kubernetes.io/name: firstdone
value: 1000000000
description: Keeps the firstdone scheduler from being preempted by the pods it schedules.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: firstdone
  namespace: "firstdone"
  labels:
    app.kubernetes.io/name: firstdone
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: firstdone
      app.kubernetes.io/component: scheduler
---
# A stock kube-scheduler, with the extender beside it on the pod's loopback.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: firstdone
  namespace: "firstdone"
  labels:
    app.kubernetes.io/name: firstdone
    app.kubernetes.io/component: scheduler
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: firstdone
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: firstdone
        app.kubernetes.io/component: scheduler
      annotations:
        kubectl.kubernetes.io/default-container: extender
    spec:
      serviceAccountName: firstdone
      priorityClassName: firstdone-scheduler
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        # Some clusters have nothing but GPU nodes.
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: firstdone
              app.kubernetes.io/component: scheduler
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        # Not an init sidecar: the scheduler must start even when the extender cannot.
        - name: extender
          image: firstdone-extender
          args:
            - serve
            - --listen=127.0.0.1:8888
            - --metrics-listen=:9888
            - --lease=firstdone/firstdone
            - --webhook-listen=:10250
            - --namespace=firstdone
          ports:
            - {name: metrics, containerPort: 9888}
            - {name: webhook, containerPort: 10250}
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
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
        - name: kube-scheduler
          image: registry.k8s.io/kube-scheduler
          command: [kube-scheduler]
          args:
            - --config=/etc/firstdone/scheduler-config.yaml
            # Pods held when the extender dies wait for this retry, which is five minutes by default.
            - --pod-max-in-unschedulable-pods-duration=30s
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
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/firstdone, readOnly: true}
      volumes:
        - name: config
          configMap: {name: firstdone-scheduler}
        # OpenSSL reads the webhook's key only from a file, which must not reach a disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
