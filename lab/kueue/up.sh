#!/usr/bin/env bash
# Starts a real API server that serves one recording, and prints the live tests' variables:
#   exports=$(lab/kueue/up.sh DIR [RECORDING [NAMESPACE]]) && eval "$exports"
# RECORDING is a folder of $QLENS_CORPUS/kueue/recordings; NAMESPACE is the one-namespace user's.
# Beside it stand the nodes, pods, topology and ConfigMap of the probes' state tas-fit, which no queue uses.
# PORT and API are as for apiserver.sh. down.sh DIR stops it.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: up.sh DIR [RECORDING [NAMESPACE]]}"
dir=$(cd "$1" && pwd)
recording=$(cd "${QLENS_CORPUS:?must name the folder that holds kueue/}/kueue/recordings/${2:-fair-flat}" && pwd)
namespace=${3:-team-one}
objects=$recording
if [ "${API:-}" = v1beta1 ]; then objects=$recording/v1beta1; fi

k() { kubectl --kubeconfig "$dir/kubeconfig" --cache-dir "$dir/cache" "$@"; }

# Writes DIR/NAME.kubeconfig for a new service account, once its binding lets it list workloads.
account() {
  local name=$1 token
  token=$(k create token "$name" -n "$namespace" --duration 24h)
  sed -e "s|token: \"[^\"]*\"|token: \"$token\"|" -e "s|user: admin}|user: admin, namespace: $namespace}|" \
    "$dir/kubeconfig" >"$dir/$name.kubeconfig"
  for _ in $(seq 50); do
    kubectl --kubeconfig "$dir/$name.kubeconfig" --cache-dir "$dir/cache" get workloads >/dev/null 2>&1 && return
    sleep 0.2
  done
  echo "$name cannot list workloads" >&2
  return 1
}

# Creates a list of tas-fit anew, through a jq filter for each object.
create() {
  jq --arg version "kueue.x-k8s.io/${API:-v1beta2}" ".items[] | del(.metadata.uid, .metadata.resourceVersion) | ${2:-.}" \
    "$QLENS_CORPUS/kueue/probes/tas-fit/$1.json" | k create -f -
}

add_nodes() {
  local pods=$QLENS_CORPUS/kueue/probes/tas-fit/pods.json ns name phase
  sed "s/VERSION/${API:-v1beta2}/" "$here/topologies.yaml" | k create -f -
  for ns in $({ echo kueue-system "$namespace"; jq -r '.items[].metadata.namespace' "$pods"; } | xargs -n 1 | sort -u); do
    k get namespace "$ns" >/dev/null 2>&1 || k create namespace "$ns"
    # No controller runs here to make it.
    k create serviceaccount default -n "$ns"
  done
  create configmaps
  create nodes
  k wait --for condition=Established crd/topologies.kueue.x-k8s.io --timeout 60s
  create topologies ".apiVersion = \$version"
  create resourceflavors ".apiVersion = \$version | .metadata.name = \"racked\""
  create pods
  jq -r '.items[] | "\(.metadata.namespace) \(.metadata.name) \(.status.phase)"' "$pods" | while read -r ns name phase; do
    k patch pod "$name" -n "$ns" --subresource status --type merge -p "{\"status\": {\"phase\": \"$phase\"}}"
  done
  name=$(jq -r --arg ns "$namespace" 'first(.items[] | select(.metadata.namespace == $ns and .status.admission)).metadata.name' \
    "$objects/workloads.json")
  k run pending -n "$namespace" --image none --annotations "kueue.x-k8s.io/workload=$name"
}

umask 077
"$here/apiserver.sh" up "$dir" >/dev/null
trap '"$here/apiserver.sh" down "$dir"' EXIT
{
  "$here/apiserver.sh" load "$dir" "$objects"
  add_nodes
  k apply -f "$here/../../contrib/kueue"
  k create serviceaccount observer -n "$namespace"
  k create serviceaccount node-observer -n "$namespace"
  k create serviceaccount user -n "$namespace"
  k create clusterrolebinding qlens-nodes --clusterrole qlens-node-observer --serviceaccount "$namespace:node-observer"
  k create clusterrolebinding observers --clusterrole qlens-observer \
    --serviceaccount "$namespace:observer" --serviceaccount "$namespace:node-observer"
  k create rolebinding qlens -n "$namespace" --clusterrole qlens-namespace-user --serviceaccount "$namespace:user"
  account observer
  account node-observer
  account user
} >/dev/null
trap - EXIT

printf 'export %s=%q\n' \
  KUEUE_LAB_ADMIN "$dir/kubeconfig" \
  KUEUE_LAB_OBSERVER "$dir/observer.kubeconfig" \
  KUEUE_LAB_NODE_OBSERVER "$dir/node-observer.kubeconfig" \
  KUEUE_LAB_USER "$dir/user.kubeconfig" \
  KUEUE_LAB_NAMESPACE "$namespace" \
  KUEUE_LAB_RECORDING "$recording"
