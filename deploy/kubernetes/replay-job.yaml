# One replay from S3 into ClickHouse, divided among four pods. See docs/installing.md.
#
#   kubectl create secret generic freshet-replay --from-env-file=secrets.env
#   kubectl apply -f deploy/kubernetes/replay-job.yaml
#
# secrets.env sets CLICKHOUSE_PASSWORD, and AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY unless the pods have a role.

# A Job cannot claim a volume for each index, so the shards keep their folders on one that every node can mount.
# Its file system must honour flock and fsync, which rules out buckets mounted as volumes.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: freshet-replay
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: freshet-replay
spec:
  completionMode: Indexed
  completions: 4 # the N of --shard
  parallelism: 4
  # Exit codes 1 and 3 and crashes count against this. Each new pod resumes, and the other shards run on.
  backoffLimitPerIndex: 6
  # A shard's folder is locked until its last pod has ended.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      # An eviction is not the shard's fault.
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
      # Wrong usage is the same in every shard, and on every try.
      - action: FailJob
        onExitCodes: {containerName: freshet, operator: In, values: [2]}
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 40 # draining takes up to 25
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: freshet
          image: registry.example.com/freshet:0.1.0 # your build of deploy/Dockerfile
          args:
            - rehydrate
            - s3://my-archive/otel
            # Fixed times: "3h ago" would be another range in each pod.
            - --from=2024-03-01T13:00
            - --to=2024-03-01T15:00
            # Kubernetes expands $(NAME). Freshet expands ${env:NAME}, so the password is in no process list.
            - --into=clickhouse://replay:${env:CLICKHOUSE_PASSWORD}@clickhouse.example.com:8123/incident
            - --shard=$(JOB_COMPLETION_INDEX)/4
            - --state=/state
            - --summary=/state/summary-$(JOB_COMPLETION_INDEX).json
          env:
            - {name: AWS_REGION, value: us-east-1}
          envFrom:
            - secretRef: {name: freshet-replay}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi} # the largest object sets the peak
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: state, mountPath: /state}
      volumes:
        - name: state
          persistentVolumeClaim: {claimName: freshet-replay}
