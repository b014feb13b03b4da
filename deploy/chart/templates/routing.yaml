{{- define "firstdone.webhook" -}}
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
{{- end -}}
# Webhooks are called in the order of these names. This one comes last, so that a pod that another scheduler's
# webhook takes, such as HAMi's, stays that scheduler's.
# The extender writes each caBundle. None is given here, so an upgrade leaves them alone.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zz-firstdone
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
webhooks:
  {{- if .Values.routing.enabled }}
  - name: annotations.firstdone.dev
    clientConfig:
      service: {name: firstdone-webhook, namespace: {{ .Release.Namespace | quote }}, path: /route/annotated}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, kube-node-lease]}
        - {key: firstdone.dev/schedule, operator: NotIn, values: ["false", "False", "FALSE"]}
    {{- include "firstdone.webhook" . | nindent 4 }}
      - name: is-annotated
        expression: object.metadata.?annotations.orValue({}).exists(key, key.startsWith('firstdone.dev/'))
  {{- end }}
  - name: namespaces.firstdone.dev
    clientConfig:
      service: {name: firstdone-webhook, namespace: {{ .Release.Namespace | quote }}, path: /route/gpu}
    namespaceSelector:
      matchExpressions:
        - {key: firstdone.dev/schedule, operator: In, values: ["true", "True", "TRUE"]}
    {{- include "firstdone.webhook" . | nindent 4 }}
      # Only the extender knows which devices are GPUs: its flags and the cluster's DeviceClasses say.
      - name: asks-for-a-device
        expression: >-
          size(object.spec.?resourceClaims.orValue([])) > 0
          || [object.spec.containers, object.spec.?initContainers.orValue([])].exists(containers,
          containers.exists(container, container.?resources.?limits.orValue({}).exists(name, name.contains('/'))))
---
apiVersion: v1
kind: Service
metadata:
  name: firstdone-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "firstdone.selector" "scheduler" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# The extender keeps its certificates here. It is made empty, so that the extender needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: firstdone-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
