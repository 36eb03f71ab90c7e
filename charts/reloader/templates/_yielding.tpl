{{/*
Helm merges the user's values over ours, which can give a pod that Kubernetes refuses. In each template here, a default
of values.yaml yields to the value that it contradicts. They take `reloader.deployment`, and give JSON.
*/}}

{{- define "reloader.resources" -}}
{{- $resources := deepCopy (.resources | default dict) -}}
{{- $requests := $resources.requests | default dict -}}
{{- $limits := $resources.limits | default dict -}}
{{- $defaultRequests := dict "cpu" "10m" "memory" "32Mi" -}}
{{- $defaultLimits := dict "memory" "128Mi" -}}
{{- range $name := list "cpu" "memory" -}}
  {{- $request := include "reloader.text" (index $requests $name) -}}
  {{- $limit := include "reloader.text" (index $limits $name) -}}
  {{- $requested := include "reloader.quantity" (list (printf "requests.%s" $name) $request) | float64 -}}
  {{- $allowed := include "reloader.quantity" (list (printf "limits.%s" $name) $limit) | float64 -}}
  {{- if and $limit (gt $requested $allowed) -}}
    {{- if eq $limit (get $defaultLimits $name) -}}
      {{- $_ := unset $limits $name -}}
    {{- else if eq $request (get $defaultRequests $name) -}}
      {{- $_ := set $requests $name $limit -}}
    {{- else -}}
      {{- fail (printf "reloader.deployment.resources: the request of %s for %s is above its limit of %s" $request $name $limit) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if not $limits }}{{ $_ := unset $resources "limits" }}{{ end -}}
{{- toJson $resources -}}
{{- end -}}

{{/* Takes (list key text), and gives the number that a Kubernetes quantity stands for. */}}
{{- define "reloader.quantity" -}}
{{- $text := last . | trim | default "0" -}}
{{- $number := regexFind "^\\+?([0-9]+\\.?[0-9]*|\\.[0-9]+)([eE][-+]?[0-9]+)?" $text -}}
{{- $units := dict
  "n" 1e-9 "u" 1e-6 "m" 1e-3 "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "E" 1e18
  "Ki" 0x1p10 "Mi" 0x1p20 "Gi" 0x1p30 "Ti" 0x1p40 "Pi" 0x1p50 "Ei" 0x1p60
-}}
{{- $unit := get $units (trimPrefix $number $text) -}}
{{- if and $number $unit -}}
  {{- mulf $number $unit -}}
{{- else if not (include "reloader.isPlaceholder" $text) -}}
  {{- fail (printf "reloader.deployment.resources.%s: %q is not a quantity, such as 100m or 256Mi" (first .) $text) -}}
{{- end -}}
{{- end -}}

{{/* A kubelet does not start user 0 under runAsNonRoot. */}}
{{- define "reloader.podSecurity" -}}
{{- $pod := deepCopy (.securityContext | default dict) -}}
{{- $container := .containerSecurityContext | default dict -}}
{{- $user := include "reloader.text" $container.runAsUser | default (include "reloader.text" $pod.runAsUser) -}}
{{- if eq $user "0" }}{{ $_ := unset $pod "runAsNonRoot" }}{{ end -}}
{{- toJson $pod -}}
{{- end -}}

{{/* The API server refuses `allowPrivilegeEscalation: false` beside either of these. */}}
{{- define "reloader.containerSecurity" -}}
{{- $container := deepCopy (.containerSecurityContext | default dict) -}}
{{- $added := ($container.capabilities | default dict).add | default list -}}
{{- if or $container.privileged (has "CAP_SYS_ADMIN" $added) -}}
  {{- $_ := unset $container "allowPrivilegeEscalation" -}}
{{- end -}}
{{- toJson $container -}}
{{- end -}}
