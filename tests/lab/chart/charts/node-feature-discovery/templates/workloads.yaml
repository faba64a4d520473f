{{- $name := include "nfd.name" . }}
{{- $labels := include "nfd.labels" . | fromYaml }}
{{- range $role := list "master" "worker" "gc" }}
{{- $selector := merge (dict "role" $role) (include "nfd.selector" $ | fromYaml) }}
{{- if ne $role "gc" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}-{{ $role }}-conf, namespace: {{ $.Release.Namespace }}, labels: {{ toJson $labels }}}
{{- end }}
---
apiVersion: apps/v1
kind: {{ eq $role "worker" | ternary "DaemonSet" "Deployment" }}
metadata:
  name: {{ $name }}-{{ $role }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ merge (dict "role" $role) $labels | toJson }}
spec:
  selector: {matchLabels: {{ toJson $selector }}}
  template:
    metadata: {labels: {{ toJson $selector }}}
    spec:
      serviceAccountName: node-feature-discovery
      priorityClassName: system-node-critical
      {{- if ne $role "gc" }}
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Equal, effect: NoSchedule}
        {{- if eq $role "worker" }}
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
        {{- end }}
      {{- end }}
      containers: [{name: {{ $role }}, image: {{ quote $.Values.image }}}]
{{- end }}
