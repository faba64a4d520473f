---
# All that the playbook status needs. Add your own users or groups to the subjects of both bindings.
# It may not read pods, which the inventory plugin needs. So run status with `-i localhost,`, or ignore its warning.
apiVersion: v1
kind: ServiceAccount
metadata: { name: gpufleet-status, namespace: gpufleet }
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: gpufleet-status }
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: gpufleet-status }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-status }
subjects: [{ kind: ServiceAccount, name: gpufleet-status, namespace: gpufleet }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: gpufleet-status, namespace: gpufleet }
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: gpufleet-status, namespace: gpufleet }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-status }
subjects: [{ kind: ServiceAccount, name: gpufleet-status, namespace: gpufleet }]
