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
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                  - matchExpressions:
                    - key: nvidia.com/gpu.present
                      operator: In
                      values:
                      - 'true'
                  - matchExpressions:
                    - key: feature.node.kubernetes.io/pci-10de.present
                      operator: In
                      values:
                      - 'true'
                  - matchExpressions:
                    - key: karpenter.k8s.aws/instance-gpu-manufacturer
                      operator: In
                      values:
                      - nvidia
                  - matchExpressions:
                    - key: eks.amazonaws.com/instance-gpu-manufacturer
                      operator: In
                      values:
                      - nvidia
            containers:
            - name: probe
              volumeMounts:
              - mountPath: /var/run/nvidia-container-devices/all
                name: all-gpus
                readOnly: true
            volumes:
            - name: all-gpus
              hostPath:
                path: /dev/null
                type: CharDevice
