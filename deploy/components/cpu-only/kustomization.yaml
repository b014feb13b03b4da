# Written by `make manifests` from deploy/chart. A change that is made here lasts until that is run.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: DaemonSet
      metadata:
        name: firstdone-probe
        namespace: firstdone-probe
      spec:
        template:
          spec:
            containers:
            - name: probe
              args:
              - run
              - --node-name=$(NODE_NAME)
              - --models-dir=/models
              - --size=1Gi
              - --metrics-listen=:9889
              env:
              - name: NVIDIA_VISIBLE_DEVICES
                value: void
              resources:
                limits:
                  memory: 3Gi
