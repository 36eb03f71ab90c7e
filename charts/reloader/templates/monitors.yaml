{{- include "reloader.defaults" . -}}
{{- $kinds := list
  (dict "kind" "ServiceMonitor" "endpoints" "endpoints" "settings" .Values.reloader.serviceMonitor)
  (dict "kind" "PodMonitor" "endpoints" "podMetricsEndpoints" "settings" .Values.reloader.podMonitor)
-}}
{{- range $kinds }}
{{- $monitor := .settings }}
{{- if and $monitor.enabled ($.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}
---
apiVersion: monitoring.coreos.com/v1
kind: {{ .kind }}
metadata:
  {{- include "reloader.metadata" (list $ $monitor) | nindent 2 }}
spec:
  namespaceSelector:
    matchNames: [{{ include "reloader.namespace" $ | quote }}]
  selector:
    matchLabels:
      {{- include "reloader.selector" $ | nindent 6 }}
  {{- range $field := list "targetLabels" "podTargetLabels" }}
  {{- with index $monitor $field }}
  {{- dict $field . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{ .endpoints }}:
    - port: http
      path: /metrics
      honorLabels: {{ $monitor.honorLabels }}
      {{- with $monitor.timeout }}
      scrapeTimeout: {{ . | quote }}
      {{- end }}
      {{- range $field := list "interval" "scheme" "tlsConfig" "bearerTokenFile" "bearerTokenSecret" "relabelings" }}
      {{- with index $monitor $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with $monitor.metricRelabelings }}
      metricRelabelings:
        {{- tpl (toYaml .) $ | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
