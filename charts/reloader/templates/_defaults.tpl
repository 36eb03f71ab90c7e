{{/*
Restores, in .Values, the defaults that templates cannot do without, and gives one spelling to the values that they
compare. Every template calls it first.

values.yaml is not enough: Helm deletes a key that the user sets to null, and `helm upgrade --reuse-values` from
Stakater's chart takes that chart's defaults in place of ours. runAsUser is left out so that null does remove it.
*/}}
{{- define "reloader.defaults" -}}
{{- include "reloader.fill" (list .Values (include "reloader.essentialValues" . | fromYaml)) -}}
{{- /* The operator takes any letter case, so the rules for `Evict` must be those for `evict`. */ -}}
{{- $_ := set .Values.reloader "reloadStrategy" (.Values.reloader.reloadStrategy | default "default" | trim | lower) -}}
{{- /* Text such as "no" would count as true in every condition. */ -}}
{{- range $switch := list "dryRun" "hold" "flapDamping" -}}
  {{- $value := index $.Values.reloader $switch -}}
  {{- if kindIs "string" $value -}}
    {{- $_ := set $.Values.reloader $switch (has ($value | trim | lower) (list "true" "yes" "on")) -}}
  {{- end -}}
{{- end -}}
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

{{/* Names in a list, or in a string with commas, spaces or line breaks, as a JSON list without blanks or repeats. */}}
{{- define "reloader.list" -}}
{{- $names := list -}}
{{- range ternary . (list .) (kindIs "slice" .) -}}
  {{- $names = concat $names (regexSplit "[\\s,\"]+" (include "reloader.text" .) -1) -}}
{{- end -}}
{{- $names | compact | uniq | toJson -}}
{{- end -}}

{{/* A label selector on one line. Its requirements may also come as a list, or one a line. */}}
{{- define "reloader.labelSelector" -}}
{{- $lines := ternary (join "\n" .) (include "reloader.text" .) (kindIs "slice" .) | trim -}}
{{- regexReplaceAll "[\\s,]*\\n[\\s,]*" $lines "," | replace "(," "(" | replace ",)" ")" -}}
{{- end -}}

{{/* The cron expression of the window; empty if reloads may go at any time. */}}
{{- define "reloader.window" -}}
{{- $window := .Values.reloader.window | default "" | trim -}}
{{- if ne (lower $window) "always" }}{{ $window }}{{ end -}}
{{- end -}}

{{/* A scalar as text, empty for null. `toString` would print 1000000 as 1e+06. */}}
{{- define "reloader.text" -}}
{{- if kindIs "string" . -}}{{ . }}{{- else if not (kindIs "invalid" .) -}}{{ toJson . }}{{- end -}}
{{- end -}}
