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
                    - key: cloud.google.com/gke-accelerator
                      operator: Exists
            containers:
            - name: probe
              env:
              - name: LD_LIBRARY_PATH
                value: /usr/local/nvidia/lib64
              securityContext:
                capabilities: null
                privileged: true
                allowPrivilegeEscalation: true
              volumeMounts:
              - mountPath: /usr/local/nvidia
                name: driver
                readOnly: true
            volumes:
            - name: driver
              hostPath:
                path: /home/kubernetes/bin/nvidia
                type: Directory
