{{/* Where the chart is a dependency with an alias, Helm gives that as its name. */}}
{{- define "reloader.name" -}}
{{- .Values.nameOverride | default .Chart.Name | lower -}}
{{- end -}}

{{/*
The full name and the selector must stay those of Stakater's chart: a selector cannot change, and another name would
make an upgrade replace the Deployment and the ServiceAccount.
*/}}
{{- define "reloader.fullname" -}}
{{- $generated := printf "%s-%s" .Release.Name (include "reloader.name" .) -}}
{{- .Values.fullnameOverride | default $generated | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "reloader.selector" -}}
{{- $own := dict "app" (include "reloader.fullname" .) "release" .Release.Name -}}
{{- include "reloader.strings" (list . $own .Values.reloader.matchLabels) -}}
{{- end -}}

{{- define "reloader.namespace" -}}
{{- .Values.namespace | default .Release.Namespace -}}
{{- end -}}

{{- define "reloader.serviceAccount" -}}
{{- $account := .Values.reloader.serviceAccount -}}
{{- $account.name | default (ternary (include "reloader.fullname" .) "default" $account.create) -}}
{{- end -}}

{{/* The namespaces of a Roles-only install, as a JSON list. Its own is always one of them. */}}
{{- define "reloader.watchedNamespaces" -}}
{{- $named := include "reloader.list" .Values.reloader.namespaces | fromJsonArray -}}
{{- append $named (include "reloader.namespace" .) | uniq | toJson -}}
{{- end -}}

{{/* Takes (list root map...) and merges labels or annotations. Later maps win, and each goes through `tpl`. */}}
{{- define "reloader.strings" -}}
{{- $root := first . -}}
{{- $merged := dict -}}
{{- range rest . -}}
  {{- range $key, $value := . -}}
    {{- if not (kindIs "invalid" $value) -}}
      {{- $text := include "reloader.text" $value -}}
      {{- if contains "{{" $key }}{{ $key = tpl $key $root }}{{ end -}}
      {{- if contains "{{" $text }}{{ $text = tpl $text $root }}{{ end -}}
      {{- $_ := set $merged $key $text -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toYaml $merged -}}
{{- end -}}

{{- define "reloader.standardLabels" -}}
app.kubernetes.io/name: {{ include "reloader.name" . | trunc 63 | trimSuffix "-" | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | quote }}
{{- end -}}

{{/* Takes (list root extraLabels). The selector wins, so no extra label can detach a pod or the Service. */}}
{{- define "reloader.labels" -}}
{{- $root := first . -}}
{{- $standard := include "reloader.standardLabels" $root | fromYaml -}}
{{- include "reloader.strings" (list $root $standard (last .) (include "reloader.selector" $root | fromYaml)) -}}
{{- end -}}

{{/*
The metadata of an object that has the full name. Takes (list root settings), where settings may have `namespace`,
`labels` and `annotations`. All three go through `tpl`.
*/}}
{{- define "reloader.metadata" -}}
{{- $root := first . -}}
{{- $settings := last . -}}
name: {{ include "reloader.fullname" $root | quote }}
namespace: {{ tpl ($settings.namespace | default "") $root | trim | default (include "reloader.namespace" $root) | quote }}
labels:
  {{- include "reloader.labels" (list $root $settings.labels) | nindent 2 }}
{{- with $settings.annotations }}
annotations:
  {{- include "reloader.strings" (list $root .) | nindent 2 }}
{{- end }}
{{- end -}}
