{{- if .Values.probe.enabled }}
# RBAC can only let a probe patch every node or none. This holds it to its own annotations on its own node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: firstdone-probe
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: sent-by-a-probe
      expression: request.userInfo.username == 'system:serviceaccount:firstdone-probe:firstdone-probe'
  variables:
    - name: tokenNodes
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - message: a firstdone probe may change only the node that its pod runs on
      reason: Forbidden
      expression: request.name in variables.tokenNodes
    - message: a firstdone probe may change nothing but annotations
      reason: Forbidden
      expression: >-
        oldObject.?spec == object.?spec
        && oldObject.metadata.?labels == object.metadata.?labels
        && oldObject.metadata.?finalizers == object.metadata.?finalizers
        && oldObject.metadata.?ownerReferences == object.metadata.?ownerReferences
    - message: a firstdone probe may change only annotations under probe.firstdone.dev/
      reason: Forbidden
      expression: >-
        [variables.before, variables.after].all(annotations, annotations.all(key,
        variables.before[?key] == variables.after[?key] || key.startsWith('probe.firstdone.dev/')))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: firstdone-probe
  labels:
    {{- include "firstdone.labels" . | nindent 4 }}
spec:
  policyName: firstdone-probe
  validationActions: [Deny]
{{- end }}
