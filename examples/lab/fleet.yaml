# A made-up lab's nodes, as NVIDIA's GPU Operator labels them. jobs.csv is one day of its four teams.
#   firstdone simulate --fleet examples/lab/fleet.yaml --jobs examples/lab/jobs.csv --plot day.png
---
apiVersion: v1
kind: Node
metadata:
  name: h100
  labels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
status:
  allocatable: {nvidia.com/gpu: "4"}
---
apiVersion: v1
kind: Node
metadata:
  name: a100
  labels: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
status:
  allocatable: {nvidia.com/gpu: "4"}
---
apiVersion: v1
kind: Node
metadata:
  name: v100
  labels: {nvidia.com/gpu.product: Tesla-V100-SXM2-32GB}
status:
  allocatable: {nvidia.com/gpu: "4"}
---
apiVersion: v1
kind: Node
metadata:
  name: a10
  labels: {nvidia.com/gpu.product: NVIDIA-A10}
status:
  allocatable: {nvidia.com/gpu: "4"}
