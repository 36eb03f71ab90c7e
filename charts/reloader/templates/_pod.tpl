{{/* The pod fields that the operator and the uninstall hook share, so that the hook runs wherever the operator could. */}}
{{- define "reloader.podSettings" -}}
{{- $d := .Values.reloader.deployment -}}
{{- $pod := dict -}}
{{- with include "reloader.podSecurity" $d | fromJson }}{{ $_ := set $pod "securityContext" . }}{{ end -}}
{{- range list "nodeSelector" "affinity" "tolerations" "priorityClassName" "runtimeClassName" "schedulerName" "dnsConfig" -}}
  {{- if index $d . }}{{ $_ := set $pod . (index $d .) }}{{ end -}}
{{- end -}}
{{- range list "hostUsers" "automountServiceAccountToken" -}}
  {{- if kindIs "bool" (index $d .) }}{{ $_ := set $pod . (index $d .) }}{{ end -}}
{{- end -}}
{{- $secrets := list -}}
{{- range concat (.Values.global.imagePullSecrets | default list) ($d.imagePullSecrets | default list) -}}
  {{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) -}}
{{- end -}}
{{- with $secrets }}{{ $_ := set $pod "imagePullSecrets" (uniq .) }}{{ end -}}
{{- $_ := set $pod "enableServiceLinks" false -}}
{{- toYaml $pod -}}
{{- end -}}

{{/* The container fields that they share. */}}
{{- define "reloader.containerSettings" -}}
{{- $d := .Values.reloader.deployment -}}
image: {{ include "reloader.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy | default "IfNotPresent" }}
terminationMessagePolicy: FallbackToLogsOnError
{{- with include "reloader.containerSecurity" $d | fromJson }}
securityContext:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with include "reloader.resources" $d | fromJson }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* Takes (list path timings). */}}
{{- define "reloader.probe" -}}
{{- $timings := pick (last . | default dict) "initialDelaySeconds" "periodSeconds" "timeoutSeconds" "successThreshold" "failureThreshold" -}}
{{- $probe := dict "httpGet" (dict "path" (first .) "port" "http") "periodSeconds" 10 "timeoutSeconds" 5 "failureThreshold" 5 -}}
{{- range $name, $value := $timings -}}
  {{- if $value }}{{ $_ := set $probe $name (int $value) }}{{ end -}}
{{- end -}}
{{- toYaml $probe -}}
{{- end -}}

{{/* Where both pods may connect. Most network plugins see the API server's own port, often 6443, and not the Service's. */}}
{{- define "reloader.egress" -}}
- ports:
    - {protocol: TCP, port: 443}
    - {protocol: TCP, port: 6443}
  {{- with .Values.reloader.netpol.to }}
  to:
    {{- toYaml . | nindent 4 }}
  {{- end }}
- ports:
    - {protocol: UDP, port: 53}
    - {protocol: TCP, port: 53}
{{- with .Values.reloader.netpol.extraEgress }}
{{ toYaml . }}
{{- end }}
{{- end -}}
