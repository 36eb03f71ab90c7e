{{- /*
Ends the operator's pauses after an uninstall. It runs post-delete, since an operator that is still running could pause
again behind it; by then the release's own RBAC is gone, so it brings its own. A dry run never pauses anything.
*/ -}}
{{- include "reloader.defaults" . -}}
{{- $r := .Values.reloader -}}
{{- if and $r.resumeOnUninstall.enabled (not $r.dryRun) -}}
{{- $full := include "reloader.fullname" . -}}
{{- $own := include "reloader.namespace" . -}}
{{- $name := printf "%s-resume" (trunc 56 $full | trimSuffix "-") -}}
{{- $account := ternary $name (include "reloader.serviceAccount" .) $r.serviceAccount.create -}}
{{- $namespaces := include "reloader.watchedNamespaces" . | fromJsonArray -}}
{{- /*
Before 3.4, Argo CD looks for a hook's ClusterRole in the Application's namespace, creates it again, and fails on
"already exists" for ever. It reads a hook's type in lower case only and leaves out what it does not know, while Helm
takes any case.
*/ -}}
{{- $hasClusterRole := and $r.watchGlobally $r.rbac.enabled -}}
{{- $type := ternary "Post-Delete" "post-delete" (and $hasClusterRole (not $r.resumeOnUninstall.argoCD)) -}}
{{- $before := dict "helm.sh/hook" $type "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" -}}
{{- /* Its own `app` keeps the pod out of the operator's Service, budget and monitors. */ -}}
{{- $labels := include "reloader.strings" (list . (include "reloader.labels" (list . $r.deployment.labels) | fromYaml) (dict "app" $name)) -}}
{{- /* Other volumes may belong to the release that has just gone; these are needed only if they carry the token. */ -}}
{{- $mountsToken := eq (toString $r.deployment.automountServiceAccountToken) "false" -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name | quote }}
  namespace: {{ $own | quote }}
  labels:
    {{- $labels | nindent 4 }}
  annotations:
    helm.sh/hook: {{ $type }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  activeDeadlineSeconds: {{ int $r.resumeOnUninstall.activeDeadlineSeconds }}
  backoffLimit: 2
  # A failed Job stays for an hour, for its log.
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        {{- $labels | nindent 8 }}
      {{- with $r.resumeOnUninstall.podAnnotations }}
      annotations:
        {{- include "reloader.strings" (list $ .) | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $account | quote }}
      {{- include "reloader.podSettings" . | nindent 6 }}
      containers:
        - name: resume
          {{- include "reloader.containerSettings" . | nindent 10 }}
          args:
            - resume
            - --install={{ $own }}/{{ $full }}
            - {{ ternary "-A" (printf "--namespaces=%s" (join "," $namespaces)) $r.watchGlobally }}
            {{- with $r.custom_annotations.pauseTime }}
            - {{ printf "--pause-deployment-time-annotation=%s" . | quote }}
            {{- end }}
            - --after-uninstall
          {{- with include "reloader.openEnv" . | fromJson }}
          env:
            {{- range $variable, $value := . }}
            - name: {{ $variable | quote }}
              value: {{ $value | quote }}
            {{- end }}
          {{- end }}
      {{- if and $mountsToken $r.deployment.volumes }}
          volumeMounts:
            {{- toYaml $r.deployment.volumeMounts | nindent 12 }}
      volumes:
        {{- toYaml $r.deployment.volumes | nindent 8 }}
      {{- end }}
{{- if $r.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account | quote }}
  namespace: {{ $own | quote }}
  labels:
    {{- $labels | nindent 4 }}
  annotations:
    {{- toYaml $before | nindent 4 }}
{{- end }}
{{- if $r.netpol.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name | quote }}
  namespace: {{ $own | quote }}
  labels:
    {{- $labels | nindent 4 }}
  annotations:
    {{- toYaml $before | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      app: {{ $name | quote }}
  policyTypes: [Egress]
  egress:
    {{- include "reloader.egress" . | nindent 4 }}
{{- end }}
{{- if $r.rbac.enabled -}}
  {{- $subjects := list (dict "kind" "ServiceAccount" "name" $account "namespace" $own) -}}
  {{- $grant := dict "root" . "annotations" $before "subjects" $subjects "name" (printf "%s-resume-role" $full) "rules" (include "reloader.resumeRules" .) -}}
  {{- range ternary (list "") $namespaces $r.watchGlobally -}}
    {{- include "reloader.grant" (ternary $grant (merge (dict "namespace" .) $grant) (empty .)) -}}
  {{- end -}}
  {{- include "reloader.grant" (merge (dict "namespace" $own "name" (printf "%s-resume-lease-role" $full) "rules" (include "reloader.resumeLeaseRules" .)) $grant) -}}
{{- end -}}
{{- end }}
