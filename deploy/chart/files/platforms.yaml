# The values under `probe` that each platform sets. Each is laid over `generic`, and the user's are laid over that.

# Every Linux node, with the default container runtime.
generic:
  nodeSelector:
    kubernetes.io/os: linux
  testFileSize: 4Gi
  env:
    # Sees every GPU and reserves none: a request for nvidia.com/gpu would take one from the workloads.
    - {name: NVIDIA_VISIBLE_DEVICES, value: all}
    - {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility"}
  # The page cache counts against the limit. Below the test file plus torch, a warm load would be partly cold.
  # No CPU limit: throttling would be measured as a slow node.
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 8Gi}
  volumeMounts:
    - {name: models, mountPath: /models, mountPropagation: HostToContainer}
    - {name: tmp, mountPath: /tmp}
  volumes:
    - {name: tmp, emptyDir: {sizeLimit: 256Mi}}

# The operator's runtime shows a container the GPUs, and it labels the nodes that have any.
gpu-operator:
  runtimeClassName: nvidia
  nodeSelector:
    nvidia.com/gpu.present: "true"

# k3s registers the NVIDIA runtime where it finds one, but does not make it the default.
k3s:
  runtimeClassName: nvidia

# GKE has no NVIDIA runtime. A pod that reserves no GPU sees the devices only if it is privileged.
gke:
  privileged: true
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: cloud.google.com/gke-accelerator, operator: Exists}]
  env:
    - {name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64}
  volumeMounts:
    - {name: driver, mountPath: /usr/local/nvidia, readOnly: true}
  volumes:
    - {name: driver, hostPath: {path: /home/kubernetes/bin/nvidia, type: Directory}}

# On the AL2023 NVIDIA image, NVIDIA's runtime is the default one. No label marks every GPU node, so any of four will do.
eks:
  affinity: &eks-gpu-nodes
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: nvidia.com/gpu.present, operator: In, values: ["true"]}]
          - matchExpressions: [{key: feature.node.kubernetes.io/pci-10de.present, operator: In, values: ["true"]}]
          - matchExpressions: [{key: karpenter.k8s.aws/instance-gpu-manufacturer, operator: In, values: [nvidia]}]
          - matchExpressions: [{key: eks.amazonaws.com/instance-gpu-manufacturer, operator: In, values: [nvidia]}]

# Bottlerocket ignores NVIDIA_VISIBLE_DEVICES in a container without privileges. It takes the list from mounts, while
# settings.nvidia-container-runtime.visible-devices-as-volume-mounts is on, as it is by default.
eks-bottlerocket:
  affinity: *eks-gpu-nodes
  volumeMounts:
    - {name: all-gpus, mountPath: /var/run/nvidia-container-devices/all, readOnly: true}
  volumes:
    - {name: all-gpus, hostPath: {path: /dev/null, type: CharDevice}}

# For node pools whose driver AKS installs, where NVIDIA's runtime is the default one.
aks:
  nodeSelector:
    kubernetes.azure.com/accelerator: nvidia
  tolerations:
    - {key: sku, value: gpu, effect: NoSchedule}
    - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}

# With an image built from torch's ROCm build. It has not met the hardware.
# A pod that reserves no GPU may open /dev/kfd and /dev/dri only if it is privileged.
amd:
  privileged: true
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        # The first two are the AMD GPU Operator's labels, and the last is the node labeller's.
        nodeSelectorTerms:
          - matchExpressions: [{key: feature.node.kubernetes.io/amd-gpu, operator: Exists}]
          - matchExpressions: [{key: feature.node.kubernetes.io/amd-vgpu, operator: Exists}]
          - matchExpressions: [{key: amd.com/gpu.device-id, operator: Exists}]
  tolerations:
    - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
  env:
    - {name: NVIDIA_VISIBLE_DEVICES, value: void}

# For inference on CPUs: the probe sees no GPU, and a smaller test file suits smaller machines.
cpu-only:
  testFileSize: 1Gi
  env:
    - {name: NVIDIA_VISIBLE_DEVICES, value: void}
  resources:
    limits: {memory: 3Gi}
