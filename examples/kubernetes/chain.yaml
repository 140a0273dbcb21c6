# A chain of two functions, joined by memif through bridges of the node's data plane:
#
#   generator --left-- first --middle-- second --right-- generator
#
# It needs Multus. Label one node, and add the bridges to the ConfigMap penstock-dataplane:
#
#   kubectl label node NODE chain=here
#
#   [bridges]
#   left.ports = []
#   middle.ports = []
#   right.ports = []
#
# Once the functions run, `kubectl logs chain-generator` gives a result each ten seconds or so.
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: left
  annotations: {k8s.v1.cni.cncf.io/resourceName: penstock/port}
spec:
  config: '{"cniVersion": "1.0.0", "name": "left", "type": "penstock", "kind": "memif", "bridge": "left"}'
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: middle
  annotations: {k8s.v1.cni.cncf.io/resourceName: penstock/port}
spec:
  config: '{"cniVersion": "1.0.0", "name": "middle", "type": "penstock", "kind": "memif", "bridge": "middle"}'
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: right
  annotations: {k8s.v1.cni.cncf.io/resourceName: penstock/port}
spec:
  config: '{"cniVersion": "1.0.0", "name": "right", "type": "penstock", "kind": "memif", "bridge": "right"}'
---
apiVersion: v1
kind: ConfigMap
metadata: {name: chain}
data:
  # Multus calls a pod's networks net1 and net2, in their order, so both functions can use this.
  function.toml: |
    workers = "granted"

    [ports]
    in.device = "network:net1"
    out.device = "network:net2"

    [patches.wire]
    ports = ["in", "out"]
---
apiVersion: v1
kind: Pod
metadata:
  name: chain-first
  annotations: {k8s.v1.cni.cncf.io/networks: "left,middle"}
spec:
  nodeSelector: {chain: here}
  automountServiceAccountToken: false
  containers:
    - name: function
      image: penstock:0.1.0
      args: [run, /etc/penstock/function.toml]
      resources:
        limits: {cpu: 1, memory: 256Mi, penstock/port: 2}
      securityContext: {runAsUser: 65534, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: config, mountPath: /etc/penstock}]
  volumes: [{name: config, configMap: {name: chain}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: chain-second
  annotations: {k8s.v1.cni.cncf.io/networks: "middle,right"}
spec:
  nodeSelector: {chain: here}
  automountServiceAccountToken: false
  containers:
    - name: function
      image: penstock:0.1.0
      args: [run, /etc/penstock/function.toml]
      resources:
        limits: {cpu: 1, memory: 256Mi, penstock/port: 2}
      securityContext: {runAsUser: 65534, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: config, mountPath: /etc/penstock}]
  volumes: [{name: config, configMap: {name: chain}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: chain-generator
  annotations: {k8s.v1.cni.cncf.io/networks: "left,right"}
spec:
  nodeSelector: {chain: here}
  automountServiceAccountToken: false
  containers:
    - name: generator
      image: penstock:0.1.0
      command: [sh, -c]
      args:
        - while penstock gen --port network:net1 --port network:net2 --rate 1Mpps --duration 10s; do :; done
      resources:
        limits: {cpu: 1, memory: 256Mi, penstock/port: 2}
      securityContext: {runAsUser: 65534, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
