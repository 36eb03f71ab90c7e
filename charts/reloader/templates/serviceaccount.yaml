{{- include "reloader.defaults" . -}}
{{- $account := .Values.reloader.serviceAccount -}}
{{- if $account.create -}}
apiVersion: v1
kind: ServiceAccount
{{- if kindIs "bool" $account.automountServiceAccountToken }}
automountServiceAccountToken: {{ $account.automountServiceAccountToken }}
{{- end }}
metadata:
  name: {{ include "reloader.serviceAccount" . | quote }}
  namespace: {{ include "reloader.namespace" . | quote }}
  labels:
    {{- include "reloader.labels" (list . $account.labels) | nindent 4 }}
  {{- with $account.annotations }}
  annotations:
    {{- include "reloader.strings" (list $ .) | nindent 4 }}
  {{- end }}
{{- end }}
