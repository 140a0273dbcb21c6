# For `penstock bench --kube`. Its Jobs use no account.
apiVersion: v1
kind: ServiceAccount
metadata: {name: penstock-bench, namespace: "{NAMESPACE}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: penstock-bench, namespace: "{NAMESPACE}"}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, deletecollection]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # Only for --generator-nodes, and for `network:` ports.
  - {apiGroups: [""], resources: [secrets], verbs: [create, deletecollection]}
  - {apiGroups: [k8s.cni.cncf.io], resources: [network-attachment-definitions], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: penstock-bench, namespace: "{NAMESPACE}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: penstock-bench}
subjects:
  - {kind: ServiceAccount, name: penstock-bench, namespace: "{NAMESPACE}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: penstock-bench}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: penstock-bench}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: penstock-bench}
subjects:
  - {kind: ServiceAccount, name: penstock-bench, namespace: "{NAMESPACE}"}
