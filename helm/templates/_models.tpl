{{- define "groundplan.hostsOwnModels" -}}
{{- $config := include "groundplan.config" . | fromYaml }}
{{- if or $config.hosted $config.weights }}true{{ end }}
{{- end }}

{{/* What `groundplan cluster` prints, with models.replicas applied. */}}
{{- define "groundplan.serveConfig" -}}
{{- $models := .Values.models }}
{{- $vision := $models.vision | default false }}
{{- $options := print "--profile " $models.profile (ternary " --vision" "" $vision) }}
{{- if and (include "groundplan.hostsOwnModels" .) (not $models.serveConfig) }}
{{- fail (printf "config hosts models of its own: save the output of `groundplan cluster %s --config FILE`, and pass it with --set-file models.serveConfig=" $options) }}
{{- end }}
{{- $preset := .Files.Get (printf "files/serve-%s%s.yaml" $models.profile (ternary "-vision" "" $vision)) }}
{{- $document := $models.serveConfig | default $preset | fromYaml }}
{{- if not $document.applications }}
{{- fail "models.serveConfig is not the output of `groundplan cluster`; pass that with --set-file" }}
{{- end }}
{{- $hosted := dict }}
{{- range (first $document.applications).args.hosted }}
{{- $_ := set $hosted .name . }}
{{- end }}
{{- /* The profile's vision model is its last. */}}
{{- $eyes := (last (first (fromYaml $preset).applications).args.hosted).name }}
{{- if and $vision (not (hasKey $hosted $eyes)) }}
{{- fail (printf "models.vision needs %s in models.serveConfig: make that with `groundplan cluster %s`" $eyes $options) }}
{{- end }}
{{- range $name, $range := $models.replicas }}
{{- $model := get $hosted $name | required (printf "models.replicas: %s is none of %s" $name (keys $hosted | sortAlpha | join ", ")) }}
{{- $_ := set $model "min_replicas" ($range.min | default $model.min_replicas) }}
{{- $_ := set $model "max_replicas" $range.max }}
{{- if gt (int $model.min_replicas) (int $range.max) }}
{{- fail (printf "models.replicas.%s: max is below min" $name) }}
{{- end }}
{{- end }}
{{- toYaml $document }}
{{- end }}

{{/* Ray starts before it reads the document, so its pods get the document's packing and privacy settings. */}}
{{- define "groundplan.rayVariables" -}}
{{- range $name, $value := (include "groundplan.serveConfig" . | fromYaml).controller_options.runtime_env.env_vars }}
- {name: {{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}

{{/* What the head's and the workers' containers share. KubeRay adds their command, ports and probes.
Their root stays writable, since vLLM compiles kernels into HOME. */}}
{{- define "groundplan.rayContainer" -}}
{{- $models := .Values.models -}}
{{ include "groundplan.image" (list . $models.image (printf "%s-%s" .Chart.AppVersion $models.profile)) }}
securityContext:
  {{- include "groundplan.unprivileged" . | nindent 2 }}
env:
  {{- include "groundplan.rayVariables" . | trim | nindent 2 }}
  - name: HF_TOKEN
    valueFrom:
      secretKeyRef: {name: {{ quote .Values.existingSecret }}, key: hf-token, optional: true}
  {{- with $models.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
