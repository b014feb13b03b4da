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
            tolerations:
            - key: nvidia.com/gpu
              operator: Exists
              effect: NoSchedule
            - effect: NoSchedule
              key: amd.com/gpu
              operator: Exists
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                  - matchExpressions:
                    - key: feature.node.kubernetes.io/amd-gpu
                      operator: Exists
                  - matchExpressions:
                    - key: feature.node.kubernetes.io/amd-vgpu
                      operator: Exists
                  - matchExpressions:
                    - key: amd.com/gpu.device-id
                      operator: Exists
            containers:
            - name: probe
              env:
              - name: NVIDIA_VISIBLE_DEVICES
                value: void
              securityContext:
                capabilities: null
                privileged: true
                allowPrivilegeEscalation: true
