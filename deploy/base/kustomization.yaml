apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - scheduler-rbac.yaml
  - scheduler.yaml
  - routing.yaml
  - network-policy.yaml
  - probe-rbac.yaml
  - probe-policy.yaml
  - probe.yaml
configMapGenerator:
  - name: firstdone-scheduler
    namespace: firstdone
    files: [scheduler-config.yaml]
labels:
  - pairs:
      app.kubernetes.io/name: firstdone
# deploy/images rewrites this file from the next line on.
images:
  - {name: firstdone-extender, newName: localhost/firstdone-extender, newTag: 0.1.0}
  - {name: firstdone-probe, newName: localhost/firstdone-probe, newTag: 0.1.0}
  - {name: registry.k8s.io/kube-scheduler, newTag: v1.34.3}
