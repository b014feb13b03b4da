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
            runtimeClassName: nvidia
