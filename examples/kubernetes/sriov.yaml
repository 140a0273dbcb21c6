# A router on an SR-IOV function, which DPDK drives. No PCI address is written anywhere.
#
# It needs Multus, the SR-IOV CNI, and the SR-IOV device plugin with a pool of functions that are
# bound to vfio-pci. Put that pool's name in place of intel.com/sriov_dpdk, in both places.
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: sriov
  annotations: {k8s.v1.cni.cncf.io/resourceName: intel.com/sriov_dpdk}
spec:
  config: '{"cniVersion": "1.0.0", "name": "sriov", "type": "sriov"}'
---
apiVersion: v1
kind: ConfigMap
metadata: {name: sriov}
data:
  router.toml: |
    workers = "granted"
    idle = "spin"

    [ports.wan]
    device = "network:sriov"
    addresses = ["192.0.2.2/24"]

    [routing]
    routes = ["default via 192.0.2.1"]
---
apiVersion: v1
kind: Pod
metadata:
  name: sriov
  annotations: {k8s.v1.cni.cncf.io/networks: sriov}
spec:
  automountServiceAccountToken: false
  containers:
    - name: router
      image: penstock:0.1.0
      args: [run, /etc/penstock/router.toml]
      resources:
        limits: {cpu: 2, memory: 512Mi, hugepages-2Mi: 256Mi, intel.com/sriov_dpdk: 1}
      securityContext:
        allowPrivilegeEscalation: false
        # The device's buffers are locked in memory.
        capabilities: {drop: [ALL], add: [IPC_LOCK]}
      volumeMounts:
        - {name: config, mountPath: /etc/penstock}
        - {name: podinfo, mountPath: /etc/podinfo}
  volumes:
    - {name: config, configMap: {name: sriov}}
    - name: podinfo
      downwardAPI:
        items: [{path: annotations, fieldRef: {fieldPath: metadata.annotations}}]
