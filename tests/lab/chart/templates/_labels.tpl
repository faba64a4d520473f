{{- define "operator.labels" -}}
app.kubernetes.io/component: gpu-operator
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
app.kubernetes.io/name: gpu-operator
app.kubernetes.io/version: {{ .Chart.AppVersion }}
helm.sh/chart: gpu-operator-{{ .Chart.Version }}
{{- end }}
