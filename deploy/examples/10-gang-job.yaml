# Training on two nodes: a gang. Its pods start together or not at all, on like GPUs, with no annotations.
# Put your own image and script here.
apiVersion: v1
kind: Service
metadata:
  name: two-nodes
spec:
  # Gives the first pod the name two-nodes-0.two-nodes, where the ranks meet.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {batch.kubernetes.io/job-name: two-nodes}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: two-nodes
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  # One rank cannot start again without the other.
  backoffLimit: 0
  template:
    spec:
      schedulerName: firstdone
      subdomain: two-nodes
      restartPolicy: Never
      # runtimeClassName: nvidia  # Needed on k3s.
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
        - {key: sku, value: gpu, effect: NoSchedule}  # Usual on AKS.
      containers:
        - name: train
          image: registry.example.com/your-trainer:1
          command:
            - torchrun
            - --nnodes=2
            - --nproc-per-node=gpu
            - --node-rank=$(JOB_COMPLETION_INDEX)
            - --master-addr=two-nodes-0.two-nodes
            - train.py
          env:
            # Has tqdm end each line, so that its progress reaches the log at once.
            - {name: TQDM_POSITION, value: "-1"}
            # GKE mounts the driver in the first folder.
            - {name: LD_LIBRARY_PATH, value: "/usr/local/nvidia/lib64:/usr/local/cuda/lib64"}
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: shared-memory
          emptyDir: {medium: Memory}
