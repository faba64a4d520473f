{{- $name := include "nfd.name" . }}
{{- $labels := include "nfd.labels" . | fromYaml }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: node-feature-discovery, namespace: {{ .Release.Namespace }}, labels: {{ toJson $labels }}}
{{- range $suffix, $kind := dict "" "ClusterRole" "-gc" "ClusterRole" "-worker" "Role" }}
{{- $metadata := dict "name" (print $name $suffix) "labels" $labels }}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" $.Release.Namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects: [{kind: ServiceAccount, name: node-feature-discovery, namespace: {{ $.Release.Namespace }}}]
{{- end }}
