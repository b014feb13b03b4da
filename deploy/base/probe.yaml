# Written by `make manifests` from deploy/chart. A change that is made here lasts until that is run.
# The probe mounts the models folder, and no lower level allows a hostPath.
apiVersion: v1
kind: Namespace
metadata:
  name: firstdone-probe
  labels:
    app.kubernetes.io/name: firstdone
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: firstdone-probe
  namespace: firstdone-probe
  labels:
    app.kubernetes.io/name: firstdone
    app.kubernetes.io/component: probe
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: firstdone
      app.kubernetes.io/component: probe
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: firstdone
        app.kubernetes.io/component: probe
    spec:
      serviceAccountName: firstdone-probe
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        # Some clusters have nothing but GPU nodes.
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: probe
          image: firstdone-probe
          args:
            - run
            - --node-name=$(NODE_NAME)
            - --models-dir=/models
            - --size=4Gi
            - --metrics-listen=:9889
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: compute,utility
          ports:
            - {name: metrics, containerPort: 9889}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            limits:
              memory: 8Gi
            requests:
              cpu: 50m
              memory: 256Mi
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              # DAC_OVERRIDE: write the test file in a folder of another owner.
              # FOWNER: without it the kernel reports every page of another owner's model as cached.
              add: [DAC_OVERRIDE, FOWNER]
          volumeMounts:
            - mountPath: /models
              mountPropagation: HostToContainer
              name: models
            - mountPath: /tmp
              name: tmp
      volumes:
        # `models` is the folder that workloads load their models from, so that the right disk is measured.
        - hostPath:
            path: /var/lib/models
            type: DirectoryOrCreate
          name: models
        - emptyDir:
            sizeLimit: 256Mi
          name: tmp
