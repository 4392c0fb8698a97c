# qlens serve, reading the Kueue of its own cluster. Users bring their own tokens; the secret is for operators and
# Prometheus. Set the image to your build of contrib/docker, then:
#   kubectl apply -f contrib/kueue/observer.yaml -f contrib/kubernetes/qlens.yaml
#   openssl rand -hex 32 | kubectl -n qlens create secret generic qlens-token --from-file=token=/dev/stdin
apiVersion: v1
kind: Namespace
metadata:
  name: qlens
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: qlens, namespace: qlens}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: qlens}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: qlens-observer}
subjects:
  - {kind: ServiceAccount, name: qlens, namespace: qlens}
---
# For TokenReview and SubjectAccessReview, which store nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: qlens-reviews}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
  - {kind: ServiceAccount, name: qlens, namespace: qlens}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: qlens, namespace: qlens}
data:
  config.toml: |
    [sources.kueue]
    kind = "kueue"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: qlens, namespace: qlens}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: qlens, namespace: qlens}
spec:
  # One poller, and one writer of the history.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: qlens}
  template:
    metadata:
      labels: {app.kubernetes.io/name: qlens}
    spec:
      serviceAccountName: qlens
      # The Service would otherwise set variables that begin with QLENS_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: qlens
          image: registry.example.org/qlens:0.2.0
          args:
            - serve
            - --listen=0.0.0.0:9466
            - --token-file=/run/secrets/qlens/token
            - --kubernetes-tokens
            - --show-own
            - --history=/var/lib/qlens/history.db
          ports:
            - {name: http, containerPort: 9466}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/qlens, readOnly: true}
            - {name: token, mountPath: /run/secrets/qlens, readOnly: true}
            - {name: state, mountPath: /var/lib/qlens}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: qlens}}
        - {name: token, secret: {secretName: qlens-token, defaultMode: 0440}}
        - {name: state, persistentVolumeClaim: {claimName: qlens}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: qlens
  namespace: qlens
  labels: {app.kubernetes.io/name: qlens}
spec:
  selector: {app.kubernetes.io/name: qlens}
  ports:
    - {name: http, port: 9466, targetPort: http}
