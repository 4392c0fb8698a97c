# All that qlens reads of a cluster. Listing Workloads exposes their pod templates, environment
# values included, so bind this to `qlens serve` or to people who may see those:
#   kubectl create clusterrolebinding qlens --clusterrole qlens-observer --serviceaccount NS:NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: qlens-observer
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, cohorts, localqueues, resourceflavors, workloads]
    verbs: [list]
  - apiGroups: [visibility.kueue.x-k8s.io]
    resources: [clusterqueues/pendingworkloads]
    verbs: [get]
  # The rest is optional. It sharpens sizes, reasons and the priority of a manifest.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloadpriorityclasses]
    verbs: [list]
  - apiGroups: [""]
    resources: [limitranges, namespaces]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  # Counts a Job's completions, and finds one that has no Workload.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  # Kueue's own configuration, and no other ConfigMap.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kueue-manager-config]
    verbs: [list]
