{{- define "firstdone.labels" -}}
app.kubernetes.io/name: firstdone
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" | trunc 63 }}
{{- end }}

{{/* The labels that select the pods of a component, given its name. */}}
{{- define "firstdone.selector" -}}
app.kubernetes.io/name: firstdone
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* A container's image and its pull policy, given (list ROOT NAME). */}}
{{- define "firstdone.image" -}}
{{- $root := first . }}
{{- $given := get $root.Values.images (last .) }}
{{- $default := get ($root.Files.Get "files/images.yaml" | fromYaml) (last .) }}
{{- /* A vendor's suffix, as in v1.33.4-gke.1172000, is in no tag of the stock kube-scheduler. */}}
{{- $cluster := semver $root.Capabilities.KubeVersion.Version }}
{{- $tag := coalesce $given.tag $default.tag (printf "v%d.%d.%d" $cluster.Major $cluster.Minor $cluster.Patch) -}}
image: {{ $given.repository | default $default.repository }}:{{ $tag }}
{{- with $root.Values.images.pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
{{- end }}

{{/* Where a pod may run, given (list ROOT VALUES). */}}
{{- define "firstdone.placement" -}}
{{- $values := last . -}}
nodeSelector:
  {{- toYaml $values.nodeSelector | nindent 2 }}
tolerations:
  # Some clusters have nothing but GPU nodes.
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  {{- with $values.tolerations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with $values.affinity }}
affinity:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with (first .).Values.images.pullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* A container's securityContext, as Pod Security's `restricted` level wants it. */}}
{{- define "firstdone.restricted" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Its pod's. */}}
{{- define "firstdone.restrictedPod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Named for its content as kustomize would name it, so that the pods roll when it changes. */}}
{{- define "firstdone.schedulerConfigMap" -}}
{{- $data := dict "scheduler-config.yaml" (tpl (.Files.Get "files/scheduler-config.yaml") .) -}}
firstdone-scheduler-{{ dict "kind" "ConfigMap" "name" "" "data" $data | toJson | sha256sum | trunc 10
  | replace "0" "g" | replace "1" "h" | replace "3" "k" | replace "a" "m" | replace "e" "t" }}
{{- end }}

{{/*
Lays the second of (list VALUES MORE) over the first. Helm's own merge cannot, since a platform's values come between
the defaults and the user's. An empty value changes nothing, null removes, and lists are added to: an entry replaces
one of the same name or mount path.
*/}}
{{- define "firstdone.overlay" }}
  {{- $into := first . }}
  {{- range $key, $new := last . }}
    {{- $old := get $into $key }}
    {{- if kindIs "invalid" $new }}
      {{- $_ := unset $into $key }}
    {{- else if and (kindIs "map" $new) (kindIs "map" $old) }}
      {{- include "firstdone.overlay" (list $old $new) }}
    {{- else if and $old (has $key (list "env" "volumes" "volumeMounts" "tolerations")) }}
      {{- range $entry := $new }}
        {{- $name := $entry.mountPath | default $entry.name }}
        {{- range $old }}
          {{- if and $name (eq $name (.mountPath | default .name)) }}{{ $old = without $old . }}{{ end }}
        {{- end }}
      {{- end }}
      {{- $_ := set $into $key (concat $old $new) }}
    {{- else if or $new (not $old) }}
      {{- $_ := set $into $key $new }}
    {{- end }}
  {{- end }}
{{- end }}
