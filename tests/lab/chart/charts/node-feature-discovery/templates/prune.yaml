{{- if .Values.postDeleteCleanup }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $name := printf "%s-prune" (include "nfd.name" .) }}
{{- $labels := include "nfd.labels" . | fromYaml }}
{{- $clusterWide := dict "name" $name "labels" $labels "annotations" $hook }}
{{- $namespaced := merge (dict "namespace" .Release.Namespace) $clusterWide }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $namespaced }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ toJson $clusterWide }}
rules: [{apiGroups: [""], resources: [nodes, nodes/status], verbs: [get, patch, update, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ toJson $clusterWide }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}]
---
apiVersion: batch/v1
kind: Job
metadata: {{ toJson $namespaced }}
spec:
  template:
    metadata: {labels: {{ merge (dict "role" "prune") $labels | toJson }}}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      containers: [{name: nfd-master, image: {{ quote .Values.image }}, args: [-prune]}]
{{- end }}
