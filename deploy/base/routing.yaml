# Written by `make manifests` from deploy/chart. A change that is made here lasts until that is run.
# The extender keeps its certificates here. It is made empty, so that the extender needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: firstdone-webhook
  namespace: "firstdone"
  labels:
    app.kubernetes.io/name: firstdone
---
apiVersion: v1
kind: Service
metadata:
  name: firstdone-webhook
  namespace: "firstdone"
  labels:
    app.kubernetes.io/name: firstdone
spec:
  selector:
    app.kubernetes.io/name: firstdone
    app.kubernetes.io/component: scheduler
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# Webhooks are called in the order of these names. This one comes last, so that a pod that another scheduler's
# webhook takes, such as HAMi's, stays that scheduler's.
# The extender writes each caBundle. None is given here, so an upgrade leaves them alone.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zz-firstdone
  labels:
    app.kubernetes.io/name: firstdone
webhooks:
  - name: namespaces.firstdone.dev
    clientConfig:
      service: {name: firstdone-webhook, namespace: "firstdone", path: /route/gpu}
    namespaceSelector:
      matchExpressions:
        - {key: firstdone.dev/schedule, operator: In, values: ["true", "True", "TRUE"]}
    # While firstdone is down, pods go to the default scheduler.
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    objectSelector:
      matchExpressions:
        - {key: firstdone.dev/schedule, operator: NotIn, values: ["false", "False", "FALSE"]}
    matchConditions:
      - name: has-no-node-and-names-no-other-scheduler
        expression: object.spec.?nodeName.orValue('') == '' && object.spec.schedulerName == 'default-scheduler'
      # Only the extender knows which devices are GPUs: its flags and the cluster's DeviceClasses say.
      - name: asks-for-a-device
        expression: >-
          size(object.spec.?resourceClaims.orValue([])) > 0
          || [object.spec.containers, object.spec.?initContainers.orValue([])].exists(containers,
          containers.exists(container, container.?resources.?limits.orValue({}).exists(name, name.contains('/'))))
