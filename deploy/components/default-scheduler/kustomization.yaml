# No second scheduler: an extender on each control-plane node's loopback, for the cluster's own scheduler to
# call. That scheduler must be configured by hand: see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: firstdone}
    options: {allowKindChange: true}
    patch: |-
      - {op: replace, path: /kind, value: DaemonSet}
      - {op: remove, path: /spec/replicas}
      - {op: remove, path: /spec/template/spec/topologySpreadConstraints}
      - {op: test, path: /spec/template/spec/containers/1/name, value: kube-scheduler}
      - {op: remove, path: /spec/template/spec/containers/1}
      - {op: remove, path: /spec/template/spec/volumes}
      - {op: test, path: /spec/template/spec/containers/0/args/3, value: --lease=firstdone/firstdone}
      - {op: replace, path: /spec/template/spec/containers/0/args/3, value: --lease=kube-system/kube-scheduler}
      - {op: test, path: /spec/template/spec/containers/0/args/4, value: "--webhook-listen=:10250"}
      - {op: replace, path: /spec/template/spec/containers/0/args/4, value: --scheduler-name=default-scheduler}
      - {op: remove, path: /spec/template/spec/containers/0/ports/1}
      - {op: remove, path: /spec/template/spec/containers/0/lifecycle}
      - {op: remove, path: /spec/template/spec/containers/0/volumeMounts}
      # The metrics name the pods of every team, and no NetworkPolicy guards a host's network.
      - {op: replace, path: /spec/template/spec/containers/0/args/2, value: "--metrics-listen=127.0.0.1:9888"}
      - {op: add, path: /spec/template/spec/containers/0/startupProbe/httpGet/host, value: 127.0.0.1}
      - {op: add, path: /spec/template/spec/containers/0/readinessProbe/httpGet/host, value: 127.0.0.1}
      - {op: add, path: /spec/template/spec/containers/0/livenessProbe/httpGet/host, value: 127.0.0.1}
      - {op: add, path: /spec/template/spec/hostNetwork, value: true}
      - op: add
        path: /spec/template/spec/tolerations/-
        value: {key: node-role.kubernetes.io/control-plane, operator: Exists}
      - op: add
        path: /spec/template/spec/affinity
        value:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - matchExpressions:
                    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  # No lower level allows the host's network.
  - patch: |-
      apiVersion: v1
      kind: Namespace
      metadata:
        name: firstdone
        labels:
          pod-security.kubernetes.io/enforce: privileged
          pod-security.kubernetes.io/warn: privileged
  - target:
      kind: PodDisruptionBudget|NetworkPolicy|MutatingWebhookConfiguration|Service|Secret
      name: firstdone|firstdone-webhook|zz-firstdone
    patch: |-
      $patch: delete
      apiVersion: v1
      kind: Any
      metadata: {name: any}
