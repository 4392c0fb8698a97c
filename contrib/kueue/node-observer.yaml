# With qlens-observer: the room on nodes, and starts on flavors that have a topology. Listing pods
# exposes the environment values of every pod in the cluster, which is why this role stands apart.
#   kubectl create clusterrolebinding qlens-nodes --clusterrole qlens-node-observer --serviceaccount NS:NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: qlens-node-observer
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list]
  - apiGroups: [kueue.x-k8s.io]
    resources: [topologies]
    verbs: [list]
