{{/* KubeRay takes names of 47 characters at most. A long one ends in a hash, so that releases stay apart. */}}
{{- define "groundplan.name" -}}
{{- $name := ternary .Release.Name (printf "%s-groundplan" .Release.Name) (contains "groundplan" .Release.Name) }}
{{- if gt (len $name) 32 }}
{{- $name = printf "%s-%s" (trunc 25 $name | trimSuffix "-") (sha256sum $name | trunc 6) }}
{{- end }}
{{- $name }}
{{- end }}

{{/* The next three take (list $ COMPONENT). */}}
{{- define "groundplan.selector" -}}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/part-of: groundplan
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "groundplan.labels" -}}
{{- $root := first . -}}
{{ include "groundplan.selector" . }}
app.kubernetes.io/name: groundplan
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ $root.Chart.Name }}-{{ $root.Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "groundplan.metadata" -}}
name: {{ include "groundplan.name" (first .) }}-{{ last . }}
labels:
  {{- include "groundplan.labels" . | nindent 2 }}
{{- end }}

{{/* What all pods share. Takes (list $ VALUES), where VALUES say where the pod may run. */}}
{{- define "groundplan.pod" -}}
{{- $values := (first .).Values -}}
{{- /* A Service named groundplan would otherwise set GROUNDPLAN_PORT. */ -}}
enableServiceLinks: false
securityContext:
  {{- toYaml $values.podSecurityContext | nindent 2 }}
{{- range $field, $value := pick (last .) "nodeSelector" "tolerations" "affinity" | merge (pick $values "imagePullSecrets") }}
{{- if $value }}
{{ $field }}:
  {{- toYaml $value | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "groundplan.unprivileged" -}}
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
{{- end }}

{{/* One of our own images. Takes (list $ IMAGE DEFAULT_TAG). */}}
{{- define "groundplan.image" -}}
{{- $image := index . 1 -}}
{{- $path := list (trimSuffix "/" (first .).Values.imageRegistry) $image.repository | compact | join "/" -}}
image: {{ printf "%s:%s" $path ($image.tag | default (last .)) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{/* A variable from the Secret. Takes (list $ VARIABLE KEY). Never make it optional: Kubernetes leaves a
reference to a missing variable as it stands, and that text would then be a key. */}}
{{- define "groundplan.secretVariable" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef: {name: {{ (first .).Values.existingSecret | quote }}, key: {{ last . }}}
{{- end }}

{{/* The `job` label, which keeps the alerts of two releases apart. */}}
{{- define "groundplan.job" -}}
{{ .Release.Namespace }}/{{ include "groundplan.name" . }}
{{- end }}
