# Written by `make manifests` from deploy/chart. A change that is made here lasts until that is run.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |-
      apiVersion: admissionregistration.k8s.io/v1
      kind: MutatingWebhookConfiguration
      metadata:
        name: zz-firstdone
      webhooks:
      - name: annotations.firstdone.dev
        clientConfig:
          service:
            name: firstdone-webhook
            namespace: firstdone
            path: /route/annotated
        namespaceSelector:
          matchExpressions:
          - key: kubernetes.io/metadata.name
            operator: NotIn
            values:
            - kube-system
            - kube-node-lease
          - key: firstdone.dev/schedule
            operator: NotIn
            values:
            - 'false'
            - 'False'
            - 'FALSE'
        failurePolicy: Ignore
        timeoutSeconds: 3
        sideEffects: None
        admissionReviewVersions:
        - v1
        rules:
        - apiGroups:
          - ''
          apiVersions:
          - v1
          resources:
          - pods
          operations:
          - CREATE
        objectSelector:
          matchExpressions:
          - key: firstdone.dev/schedule
            operator: NotIn
            values:
            - 'false'
            - 'False'
            - 'FALSE'
        matchConditions:
        - name: has-no-node-and-names-no-other-scheduler
          expression: object.spec.?nodeName.orValue('') == '' && object.spec.schedulerName == 'default-scheduler'
        - name: is-annotated
          expression: object.metadata.?annotations.orValue({}).exists(key, key.startsWith('firstdone.dev/'))
