# A job as people write one.
apiVersion: batch/v1
kind: Job
metadata:
  name: agent
spec:
  template:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: postern
          image: registry.example/postern:1
          args: [kube, gateway, --preset=anthropic]
          restartPolicy: Always
          env:
            - name: POSTERN_POLICY_TEXT
              value: |
                network:
                  allow: [example.com] # mine
            - name: POSTERN_TASK_ENV
              value: |
                ANTHROPIC_API_KEY=sk-ant-api03-8f2cPosternPlaceholder8f2cPosternPl
                AWS_CA_BUNDLE=/run/postern/bundle.pem
                CARGO_HTTP_CAINFO=/run/postern/bundle.pem
                CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE=/run/postern/bundle.pem
                CODEX_CA_CERTIFICATE=/run/postern/bundle.pem
                COMPOSER_CAFILE=/run/postern/bundle.pem
                CURL_CA_BUNDLE=/run/postern/bundle.pem
                DENO_CERT=/run/postern/bundle.pem
                GIT_SSL_CAINFO=/run/postern/bundle.pem
                GRPC_DEFAULT_SSL_ROOTS_FILE_PATH=/run/postern/bundle.pem
                HEX_CACERTS_PATH=/run/postern/bundle.pem
                JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=/run/postern/truststore.p12
                NIX_SSL_CERT_FILE=/run/postern/bundle.pem
                NODE_EXTRA_CA_CERTS=/run/postern/bundle.pem
                PIP_CERT=/run/postern/bundle.pem
                REQUESTS_CA_BUNDLE=/run/postern/bundle.pem
                SSL_CERT_FILE=/run/postern/bundle.pem
          startupProbe:
            exec:
              command: [postern, kube, health]
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            limits:
              memory: 512Mi
          volumeMounts:
            - name: postern-link
              mountPath: /run/postern-link
            - name: postern-state
              mountPath: /var/lib/postern
            - name: postern-handout
              mountPath: /run/postern
            - name: postern-secrets
              mountPath: /run/postern-secrets
              readOnly: true
            - name: postern-handout
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
            - name: records
              mountPath: /var/lib/postern-records
        # Both steps run in the same image.
        - &step
          name: fetch
          image: "task"
          env:
            - {name: MODE, value: 'no'}
            - name: ANTHROPIC_API_KEY
              value: sk-ant-api03-8f2cPosternPlaceholder8f2cPosternPl
            - name: AWS_CA_BUNDLE
              value: /run/postern/bundle.pem
            - name: CARGO_HTTP_CAINFO
              value: /run/postern/bundle.pem
            - name: CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE
              value: /run/postern/bundle.pem
            - name: CODEX_CA_CERTIFICATE
              value: /run/postern/bundle.pem
            - name: COMPOSER_CAFILE
              value: /run/postern/bundle.pem
            - name: CURL_CA_BUNDLE
              value: /run/postern/bundle.pem
            - name: DENO_CERT
              value: /run/postern/bundle.pem
            - name: GIT_SSL_CAINFO
              value: /run/postern/bundle.pem
            - name: GRPC_DEFAULT_SSL_ROOTS_FILE_PATH
              value: /run/postern/bundle.pem
            - name: HEX_CACERTS_PATH
              value: /run/postern/bundle.pem
            - name: JAVA_TOOL_OPTIONS
              value: -Djavax.net.ssl.trustStore=/run/postern/truststore.p12
            - name: NIX_SSL_CERT_FILE
              value: /run/postern/bundle.pem
            - name: NODE_EXTRA_CA_CERTS
              value: /run/postern/bundle.pem
            - name: PIP_CERT
              value: /run/postern/bundle.pem
            - name: REQUESTS_CA_BUNDLE
              value: /run/postern/bundle.pem
            - name: SSL_CERT_FILE
              value: /run/postern/bundle.pem
          securityContext:
            allowPrivilegeEscalation: no
            capabilities: {drop: [ALL]}
          volumeMounts:
            - name: postern-handout
              mountPath: /run/postern
              readOnly: true
      containers:
        - <<: *step
          name: work
          args:
            - |
              echo $(MODE)
              # done
      volumes:
        - name: records
          persistentVolumeClaim: {claimName: records}
        - name: postern-link
          csi:
            driver: link.postern.internal
            volumeAttributes:
              workload: job/agent
        - name: postern-state
          emptyDir: {}
        - name: postern-handout
          emptyDir: {}
        - name: postern-secrets
          projected:
            sources:
              - secret:
                  name: keys
      automountServiceAccountToken: false
