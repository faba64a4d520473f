{{- if .Values.operator.cleanupCRD }}
apiVersion: batch/v1
kind: Job
metadata:
  name: gpu-operator-cleanup-crd
  namespace: {{ .Release.Namespace }}
  labels: {{- include "operator.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: hook-succeeded,before-hook-creation
spec:
  template:
    metadata:
      labels: {{- include "operator.labels" . | nindent 8 }}
    spec:
      serviceAccountName: gpu-operator
      restartPolicy: OnFailure
      containers:
        - name: cleanup-crd
          image: {{ quote .Values.operator.image }}
          args:
            - clusterpolicies.nvidia.com
            - nvidiadrivers.nvidia.com
            {{- if .Values.nfd.enabled }}
            - nodefeatures.nfd.k8s-sigs.io
            - nodefeaturegroups.nfd.k8s-sigs.io
            - nodefeaturerules.nfd.k8s-sigs.io
            {{- end }}
{{- end }}
