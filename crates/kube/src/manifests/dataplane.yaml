apiVersion: v1
kind: ConfigMap
metadata: {name: penstock-dataplane, namespace: "{NAMESPACE}"}
data:
  node.toml: |
    version = 1
    spare_buffers = 32768     # for the large segments of veth and vhost-user

    [bridges.pods]
    ports = []
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: penstock-dataplane, namespace: "{NAMESPACE}"}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: penstock-dataplane}
  template:
    metadata:
      labels: {app.kubernetes.io/name: penstock-dataplane}
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      # Its uplinks and the pods' veths are the node's.
      hostNetwork: true
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists}
      initContainers:
        - name: install-cni
          image: "{IMAGE}"
          imagePullPolicy: IfNotPresent
          # By renaming, as the runtime may be running the last one.
          command: [sh, -c, "cp /usr/local/libexec/penstock-cni /cni/.penstock && mv -f /cni/.penstock /cni/penstock"]
          # With limits here too the pod is Guaranteed. Part of a CPU keeps this one in the shared pool.
          resources:
            limits: {cpu: 500m, memory: 256Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cni, mountPath: /cni}
      containers:
        - name: dataplane
          image: "{IMAGE}"
          imagePullPolicy: IfNotPresent
          command: ["{PROGRAM}", run, /etc/penstock/node.toml]
          env:
            - {name: PENSTOCK_CONTROL, value: /run/penstock/control.sock}
            - {name: XDG_STATE_HOME, value: /var/lib}
          resources:
            limits: {cpu: 1, memory: 512Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # For packet sockets, on veths and uplinks.
            capabilities: {drop: [ALL], add: [NET_RAW]}
          volumeMounts:
            - {name: config, mountPath: /etc/penstock, readOnly: true}
            - {name: run, mountPath: /run/penstock}
            - {name: state, mountPath: /var/lib/penstock}
      volumes:
        - {name: config, configMap: {name: penstock-dataplane}}
        - {name: cni, hostPath: {path: /opt/cni/bin, type: DirectoryOrCreate}}
        - {name: run, hostPath: {path: /run/penstock, type: DirectoryOrCreate}}
        # IPsec's sequence numbers must outlast the pod.
        - {name: state, hostPath: {path: /var/lib/penstock, type: DirectoryOrCreate}}
