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
        # Both steps run in the same image.
        - &step
          name: fetch
          image: "task"
          env:
            - {name: MODE, value: 'no'}
          securityContext:
            allowPrivilegeEscalation: no
            capabilities: {drop: [ALL]}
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
