{{/* The named templates of Stakater's chart that values call through `tpl`, and that parent charts include. */}}
{{- define "reloader-name" -}}
{{- include "reloader.name" . | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "reloader-fullname" -}}
{{- include "reloader.fullname" . -}}
{{- end -}}

{{- define "reloader-chart" -}}
{{- index (include "reloader.standardLabels" . | fromYaml) "helm.sh/chart" -}}
{{- end -}}

{{- define "reloader-serviceAccountName" -}}
{{- include "reloader.defaults" . -}}
{{- include "reloader.serviceAccount" . -}}
{{- end -}}
