# The images that values.yaml leaves unnamed. deploy/images rewrites the last two lines.
kubeScheduler: {repository: registry.k8s.io/kube-scheduler}
extender: {repository: "localhost/firstdone-extender", tag: "0.1.0"}
probe: {repository: "localhost/firstdone-probe", tag: "0.1.0"}
