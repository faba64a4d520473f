{{- /* As in NVIDIA's chart, the first two have no labels and the third has no component label. */}}
{{- if .Values.driver.useNvidiaDriverCRD }}
---
apiVersion: nvidia.com/v1alpha1
kind: NVIDIADriver
metadata: {name: default}
spec: {default: true, driverType: gpu}
{{- end }}
{{- if .Values.nfd.nodefeaturerules }}
---
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: nvidia-kernel-modules}
spec: {rules: []}
{{- end }}
{{- if .Values.devicePlugin.config.create }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Values.devicePlugin.config.name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ omit (include "operator.labels" . | fromYaml) "app.kubernetes.io/component" | toJson }}
{{- end }}
