# The least that gives people their own workloads and places in line. Bind it in one namespace:
#   kubectl create rolebinding qlens -n NS --clusterrole qlens-namespace-user --user NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: qlens-namespace-user
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, workloads]
    verbs: [list]
  - apiGroups: [visibility.kueue.x-k8s.io]
    resources: [localqueues/pendingworkloads]
    verbs: [get]
  # Optional: finds the suspended Jobs of the viewer's namespace that have no Workload.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  # Optional: tells that an admitted workload's pods are still Pending, and why.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
