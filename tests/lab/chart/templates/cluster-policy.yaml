{{- if not .Values.gpuCluster.deployCR }}
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata:
  name: cluster-policy
  labels: {{- include "operator.labels" . | nindent 4 }}
  {{- if .Values.operator.cleanupCRD }}
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
spec:
  operator: {runtimeClass: nvidia}
  {{- omit .Values "operator" "nfd" "node-feature-discovery" "global" "gpuCluster" | toYaml | nindent 2 }}
{{- end }}
