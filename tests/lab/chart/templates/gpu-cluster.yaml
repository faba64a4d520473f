{{- /* From v26.7, whose CRDs nvidia/dra.py adds. */}}
{{- if .Values.gpuCluster.deployCR }}
apiVersion: nvidia.com/v1alpha1
kind: GPUCluster
metadata:
  name: gpu-cluster
  labels: {{- include "operator.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec: {}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: gpu-operator-cleanup-gpucluster
  namespace: {{ .Release.Namespace }}
  labels: {{- include "operator.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "0"
    helm.sh/hook-delete-policy: hook-succeeded,before-hook-creation
spec:
  template:
    metadata:
      labels: {{- include "operator.labels" . | nindent 8 }}
    spec:
      serviceAccountName: gpu-operator
      restartPolicy: OnFailure
      containers: [{name: cleanup-gpucluster, image: {{ quote .Values.operator.image }}}]
{{- end }}
