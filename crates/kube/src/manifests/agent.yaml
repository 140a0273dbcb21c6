apiVersion: apps/v1
kind: DaemonSet
metadata: {name: penstock-agent, namespace: "{NAMESPACE}"}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: penstock-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: penstock-agent}
    spec:
      serviceAccountName: penstock-agent
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux}
      # To name the host's tasks.
      hostPID: true
      # Pods' networks may be waiting for its ports.
      hostNetwork: true
      tolerations:
        - {operator: Exists}
      containers:
        - name: agent
          image: "{IMAGE}"
          imagePullPolicy: IfNotPresent
          command: ["{PROGRAM}", kube, agent]
          args:
            - --node=$(NODE)
            - --sysroot=/host
            - --listen={ADDRESS}:9301
#+          - --token-file=/secret/token
#+          - --tls-cert=/secret/tls.crt
#+          - --tls-key=/secret/tls.key
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
#+        ports: [{name: metrics, containerPort: 9301}]
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # To set the CPUs of others' tasks.
            capabilities: {drop: [ALL], add: [SYS_NICE]}
          volumeMounts:
            - {name: proc, mountPath: /host/proc, readOnly: true}
            - {name: interrupts, mountPath: /host/proc/irq}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: work-queues, mountPath: /host/sys/devices/virtual/workqueue}
            - {name: os-release, mountPath: /host/etc/os-release, readOnly: true}
            - {name: boot, mountPath: /host/boot, readOnly: true}
            - {name: features, mountPath: /host/etc/kubernetes/node-feature-discovery/features.d}
            - {name: pod-resources, mountPath: /host/var/lib/kubelet/pod-resources, readOnly: true}
            - {name: device-plugins, mountPath: /host/var/lib/kubelet/device-plugins}
            - {name: run, mountPath: /host/run/penstock}
#+          - {name: secret, mountPath: /secret, readOnly: true}
      volumes:
        - {name: proc, hostPath: {path: /proc, type: Directory}}
        - {name: interrupts, hostPath: {path: /proc/irq, type: Directory}}
        - {name: sys, hostPath: {path: /sys, type: Directory}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: work-queues, hostPath: {path: /sys/devices/virtual/workqueue, type: Directory}}
        - {name: os-release, hostPath: {path: /etc/os-release, type: File}}
        - {name: boot, hostPath: {path: /boot, type: DirectoryOrCreate}}
        - name: features
          hostPath: {path: /etc/kubernetes/node-feature-discovery/features.d, type: DirectoryOrCreate}
        - {name: pod-resources, hostPath: {path: /var/lib/kubelet/pod-resources, type: Directory}}
        - {name: device-plugins, hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}}
        - {name: run, hostPath: {path: /run/penstock, type: DirectoryOrCreate}}
#+      - {name: secret, secret: {secretName: "{SECRET}", defaultMode: 256}}
