{{- $labels := include "operator.labels" . | fromYaml }}
{{- $podLabels := merge (dict "nvidia.com/gpu-driver-upgrade-drain.skip" "true") $labels }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpu-operator, namespace: {{ .Release.Namespace }}, labels: {{ toJson $labels }}}
{{- range $kind := list "Role" "ClusterRole" }}
{{- $metadata := dict "name" "gpu-operator" "labels" $labels }}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" $.Release.Namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: gpu-operator}
subjects: [{kind: ServiceAccount, name: gpu-operator, namespace: {{ $.Release.Namespace }}}]
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gpu-operator, namespace: {{ .Release.Namespace }}, labels: {{ toJson $podLabels }}}
spec:
  replicas: 1
  selector:
    matchLabels: {app: gpu-operator, app.kubernetes.io/component: gpu-operator}
  template:
    metadata:
      labels: {{ merge (dict "app" "gpu-operator") $podLabels | toJson }}
    spec:
      serviceAccountName: gpu-operator
      priorityClassName: system-node-critical
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Equal, effect: NoSchedule}]
      containers: [{name: gpu-operator, image: {{ quote .Values.operator.image }}}]
