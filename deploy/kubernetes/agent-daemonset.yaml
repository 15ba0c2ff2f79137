# An agent on every node. It follows the containers' logs, takes OTLP at freshet-agent:4317 and :4318, and forwards
# both through a queue on the node's disk. See docs/installing.md.
#
#   kubectl apply -f deploy/kubernetes/agent-daemonset.yaml

apiVersion: v1
kind: ConfigMap
metadata:
  name: freshet-agent
data:
  config.yaml: |
    extensions:
      file_storage:
        directory: /var/lib/freshet
      health_check:
        endpoint: ":13133"

    receivers:
      otlp:
        protocols:
          grpc:
            endpoint: ":4317"
          http:
            endpoint: ":4318"
        wait_for_delivery: true # senders are answered once their data is on disk
      filelog:
        include: [/var/log/pods/*/*/*.log]
        # Its own complaints about an outage would feed the queue.
        exclude: [/var/log/pods/*_freshet-agent-*/*/*.log]
        start_at: beginning
        include_file_path: true
        operators: [{type: container}]
        storage: file_storage

    processors:
      memory_limiter:
        limit_percentage: 80
      resource:
        attributes:
          - {action: insert, key: k8s.node.name, value: "${env:NODE_NAME}"}

    exporters:
      otlp_grpc:
        endpoint: ${env:OTLP_ENDPOINT}
        sending_queue:
          storage: file_storage
          sizer: bytes
          queue_size: 1073741824 # 1 GiB
          batch: {min_size: 8192, flush_timeout: 200ms}

    service:
      extensions: [health_check, file_storage]
      telemetry:
        metrics:
          readers:
            - pull: {exporter: {prometheus: {host: 0.0.0.0, port: 8888, without_type_suffix: true}}}
      pipelines:
        logs:
          receivers: [otlp, filelog]
          processors: [memory_limiter, resource]
          exporters: [otlp_grpc]
        metrics:
          receivers: [otlp]
          processors: [memory_limiter, resource]
          exporters: [otlp_grpc]
        traces:
          receivers: [otlp]
          processors: [memory_limiter, resource]
          exporters: [otlp_grpc]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: freshet-agent
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: freshet-agent}
  # One collector uses a node's state at a time, so the old pod ends before the new one starts.
  updateStrategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: freshet-agent}
    spec:
      terminationGracePeriodSeconds: 40 # draining takes up to 25
      automountServiceAccountToken: false
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      securityContext:
        # Root owns the containers' logs and the state directory. It needs no capability for either.
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: freshet
          image: registry.example.com/freshet:0.1.0 # your build of deploy/Dockerfile
          args: [--config, /etc/freshet/config.yaml]
          env:
            - {name: OTLP_ENDPOINT, value: "backend.example.com:4317"}
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: otlp-grpc, containerPort: 4317}
            - {name: otlp-http, containerPort: 4318}
            - {name: metrics, containerPort: 8888}
            - {name: health, containerPort: 13133}
          startupProbe:
            httpGet: {path: /, port: health}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /ready, port: health}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/freshet, readOnly: true}
            - {name: logs, mountPath: /var/log/pods, readOnly: true}
            - {name: state, mountPath: /var/lib/freshet}
      volumes:
        - name: config
          configMap: {name: freshet-agent}
        - name: logs
          hostPath: {path: /var/log/pods, type: Directory}
        - name: state
          hostPath: {path: /var/lib/freshet-agent, type: DirectoryOrCreate}
---
apiVersion: v1
kind: Service
metadata:
  name: freshet-agent
spec:
  selector: {app.kubernetes.io/name: freshet-agent}
  internalTrafficPolicy: Local
  # An agent is not ready while its back end is down, which is just when its queue should take the data.
  publishNotReadyAddresses: true
  ports:
    - {name: otlp-grpc, port: 4317, targetPort: otlp-grpc, appProtocol: grpc}
    - {name: otlp-http, port: 4318, targetPort: otlp-http}
