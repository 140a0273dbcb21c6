apiVersion: v1
kind: Namespace
metadata:
  name: "{NAMESPACE}"
  labels:
    # The DaemonSets mount folders of their nodes.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: penstock-agent, namespace: "{NAMESPACE}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: penstock-agent}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: penstock-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: penstock-agent}
subjects:
  - {kind: ServiceAccount, name: penstock-agent, namespace: "{NAMESPACE}"}
---
# RBAC can only grant all of every Node. This cuts that down to the feature labels of the agent's own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: penstock-agent}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: is-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{NAMESPACE}:penstock-agent'
  variables:
    - {name: before, expression: "oldObject.metadata.?labels.orValue({})"}
    - {name: after, expression: "object.metadata.?labels.orValue({})"}
  validations:
    - message: the agent may change only its own Node, which its token must name, as a pod's does
      expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
        .exists(name, name == object.metadata.name)
    - message: the agent may change only labels under {PREFIX}
      expression: >-
        variables.after.all(key, key.startsWith('{PREFIX}')
        || (key in variables.before && variables.before[key] == variables.after[key]))
        && variables.before.all(key, key.startsWith('{PREFIX}') || key in variables.after)
        && object.spec == oldObject.spec
        && object.metadata.?annotations.orValue({}) == oldObject.metadata.?annotations.orValue({})
        && object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([])
        && object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: penstock-agent}
spec: {policyName: penstock-agent, validationActions: [Deny]}
