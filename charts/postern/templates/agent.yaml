{{- if not .Values.image }}
{{- fail "there is no public image of Postern, so build the Dockerfile, push it to your registry, and set image" }}
{{- end }}
{{- if and (not .Values.serviceRanges) (semverCompare "<1.33.0-0" .Capabilities.KubeVersion.Version) }}
{{- fail "before Kubernetes 1.33 the API does not tell the range of the Services' addresses, so set serviceRanges" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: postern-agent
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "postern.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "postern.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      # A node has room for one agent.
      maxSurge: 0
      maxUnavailable: {{ .Values.agent.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "postern.labels" . | nindent 8 }}
      {{- with .Values.agent.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: postern-agent
      # The agent starts before the node has a pod network.
      hostNetwork: true
      # At an uninstall, the agent stays for up to a minute to see confined pods off.
      terminationGracePeriodSeconds: 90
      priorityClassName: {{ .Values.agent.priorityClassName | quote }}
      nodeSelector: {{ toJson .Values.agent.nodeSelector }}
      tolerations: {{ toJson .Values.agent.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: agent
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - kube
            - agent
            - --node=$(NODE_NAME)
            - --listen=:{{ .Values.agent.port }}
            - --node-dir={{ .Values.paths.state }}
            - --cni-conf-dir={{ .Values.paths.cniConfig }}
            - --cni-bin-dir={{ .Values.paths.cniPrograms }}
            - --kubelet-dir={{ .Values.paths.kubelet }}
            {{- range .Values.podRanges }}
            - --pod-range={{ . }}
            {{- end }}
            {{- range .Values.nodeRanges }}
            - --node-range={{ . }}
            {{- end }}
            {{- range .Values.serviceRanges }}
            - --service-range={{ . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: metrics, containerPort: {{ .Values.agent.port }}}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.agent.resources }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN # to enter a pod's network namespace
                - NET_ADMIN # for its rules and transparent sockets
                - NET_RAW # for the socket that answers refused packets
                - NET_BIND_SERVICE # for the resolver's port in a pod
                - DAC_OVERRIDE # for CNI folders and link folders whose files are not root's
          # Each folder has the same path as on the node, because the plugin and the kubelet are told these paths.
          volumeMounts:
            - {name: state, mountPath: {{ .Values.paths.state }}, mountPropagation: HostToContainer}
            - {name: cni-config, mountPath: {{ .Values.paths.cniConfig }}}
            - {name: cni-programs, mountPath: {{ .Values.paths.cniPrograms }}}
            - {name: registry, mountPath: {{ .Values.paths.kubelet }}/plugins_registry}
      volumes:
        - name: state
          hostPath: {type: DirectoryOrCreate, path: {{ .Values.paths.state }}}
        - name: cni-config
          hostPath: {type: DirectoryOrCreate, path: {{ .Values.paths.cniConfig }}}
        - name: cni-programs
          hostPath: {type: DirectoryOrCreate, path: {{ .Values.paths.cniPrograms }}}
        # If this folder is missing, paths.kubelet is wrong. The agent's pod then says so, and does not start.
        - name: registry
          hostPath: {type: Directory, path: {{ .Values.paths.kubelet }}/plugins_registry}
