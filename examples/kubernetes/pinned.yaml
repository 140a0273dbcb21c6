# A router with a CPU to itself, huge pages, and a memif link to its node's data plane.
#
# Without Multus, the node's own list in /etc/cni/net.d needs this as its last plugin:
#
#   {"type": "penstock", "kind": "memif", "bridge": "pods", "interface": "net1"}
#
#   kubectl apply -f pinned.yaml
#   kubectl exec pinned -- penstock show ports
apiVersion: v1
kind: ConfigMap
metadata: {name: pinned}
data:
  router.toml: |
    workers = "granted"

    [ports.node]
    device = "network:net1"
    addresses = ["10.7.0.2/24"]
---
apiVersion: v1
kind: Pod
metadata: {name: pinned}
spec:
  automountServiceAccountToken: false
  containers:
    - name: router
      image: penstock:0.1.0
      args: [run, /etc/penstock/router.toml]
      # Limits alone make it Guaranteed, and a whole number of CPUs makes them exclusive.
      # Where a core has two threads, ask for two.
      resources:
        limits: {cpu: 1, memory: 256Mi, hugepages-2Mi: 128Mi, penstock/port: 1}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        allowPrivilegeEscalation: false
        seccompProfile: {type: RuntimeDefault}
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: config, mountPath: /etc/penstock}
  volumes:
    - {name: config, configMap: {name: pinned}}
