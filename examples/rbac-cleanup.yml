---
# What cleanup and the gpu_operator module need on top of rbac.yml. It is close to cluster-admin: apply it for the job,
# and delete it afterwards.
#
#   kubectl apply -f examples/rbac.yml -f examples/rbac-cleanup.yml
#   kubectl -n gpufleet create token gpufleet-cleanup --duration 24h
#
# For gpufleet_remove_releases, gpufleet_remove_crds and gpufleet_strip_finalizers, add the kinds that they touch.
apiVersion: v1
kind: ServiceAccount
metadata: { name: gpufleet-cleanup, namespace: gpufleet }
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: gpufleet-cleanup }
rules:
  # A namespace is removed only when objects of every kind in it are known to be the operator's.
  - { apiGroups: ["*"], resources: ["*"], verbs: [list, watch] }
  # The operator's objects. Helm keeps its releases in Secrets.
  - { apiGroups: [""], resources: [secrets], verbs: [get, update, delete] }
  - { apiGroups: [""], resources: [pods, configmaps, services, serviceaccounts, namespaces], verbs: [get, delete] }
  - { apiGroups: [apps], resources: [daemonsets, deployments], verbs: [get, delete] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, delete] }
  - { apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [delete] }
  - { apiGroups: [nvidia.com, resource.nvidia.com, nfd.k8s-sigs.io], resources: ["*"], verbs: [get, patch, delete] }
  - { apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, delete] }
  - { apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaimtemplates], verbs: [get, delete] }
  - { apiGroups: [monitoring.coreos.com], resources: [servicemonitors, podmonitors, prometheusrules], verbs: [get, delete] }
  - { apiGroups: [security.openshift.io], resources: [securitycontextconstraints], verbs: [get, delete] }
  - { apiGroups: [operators.coreos.com], resources: [subscriptions, clusterserviceversions], verbs: [get, delete] }
  - { apiGroups: [olm.operatorframework.io], resources: [clusterextensions], verbs: [get, delete] }
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [get, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [get, delete]
  # Helm's hooks, and the rights that NFD's hook passes on. Helm 4 creates by server-side apply, which is a patch.
  - { apiGroups: [batch], resources: [jobs], verbs: [get, create, patch, delete] }
  - { apiGroups: [""], resources: [serviceaccounts], verbs: [create, patch] }
  - { apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [create, patch] }
  - { apiGroups: [""], resources: [nodes, nodes/status], verbs: [get, patch, update] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: gpufleet-cleanup }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-cleanup }
subjects:
  - { kind: ServiceAccount, name: gpufleet-cleanup, namespace: gpufleet }
---
# Cleanup saves what a reinstall needs in a Secret here.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: gpufleet-cleanup, namespace: gpufleet }
rules:
  - { apiGroups: [""], resources: [secrets], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: gpufleet-cleanup, namespace: gpufleet }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-cleanup }
subjects:
  - { kind: ServiceAccount, name: gpufleet-cleanup, namespace: gpufleet }
