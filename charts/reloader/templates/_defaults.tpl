{{/*
Restores, in .Values, the defaults that templates cannot do without. Every template calls it first.

values.yaml is not enough: Helm deletes a key that the user sets to null, and `helm upgrade --reuse-values` from
Stakater's chart takes that chart's defaults in place of ours. runAsUser is left out so that null does remove it.
*/}}
{{- define "reloader.defaults" -}}
{{- include "reloader.fill" (list .Values (include "reloader.essentialValues" . | fromYaml)) -}}
{{- end -}}

{{- define "reloader.essentialValues" -}}
global: {}
image: {}
reloader:
  watchGlobally: true
  flapDamping: true
  custom_annotations: {}
  deployment:
    replicas: 1
    revisionHistoryLimit: 2
    pod: {}
    env: {}
    securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
    containerSecurityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
  serviceAccount: {create: true}
  rbac: {enabled: true, readPods: true}
  resumeOnUninstall: {enabled: true, activeDeadlineSeconds: 120}
  service: {}
  serviceMonitor: {honorLabels: true}
  podMonitor: {honorLabels: true}
  prometheusRule: {pendingSeconds: 900}
  grafanaDashboard: {}
  podDisruptionBudget: {}
  netpol: {}
  verticalPodAutoscaler: {}
{{- end -}}

{{/* Takes (list values defaults). Unlike `merge`, it keeps a false or a 0. */}}
{{- define "reloader.fill" -}}
{{- $values := first . -}}
{{- range $key, $default := last . -}}
  {{- $value := index $values $key -}}
  {{- if kindIs "invalid" $value -}}
    {{- $_ := set $values $key $default -}}
  {{- else if and (kindIs "map" $value) (kindIs "map" $default) -}}
    {{- include "reloader.fill" (list $value $default) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* A value that is a list or a comma-separated string, as a JSON list without blanks or repeats. */}}
{{- define "reloader.list" -}}
{{- $items := . | default list -}}
{{- if kindIs "string" $items -}}
  {{- $items = splitList "," $items -}}
{{- end -}}
{{- $trimmed := list -}}
{{- range $items -}}
  {{- $trimmed = append $trimmed (toString . | trim) -}}
{{- end -}}
{{- $trimmed | compact | uniq | toJson -}}
{{- end -}}

{{/* A scalar as text, empty for null. `toString` would print 1000000 as 1e+06. */}}
{{- define "reloader.text" -}}
{{- if kindIs "string" . -}}{{ . }}{{- else if not (kindIs "invalid" .) -}}{{ toJson . }}{{- end -}}
{{- end -}}
