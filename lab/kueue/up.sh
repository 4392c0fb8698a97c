#!/usr/bin/env bash
# Starts a real API server that serves one recording, and prints the live tests' variables:
#   exports=$(lab/kueue/up.sh DIR [RECORDING [NAMESPACE]]) && eval "$exports"
# RECORDING is a folder of $QLENS_CORPUS/kueue/recordings; NAMESPACE is the one-namespace user's.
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

umask 077
"$here/apiserver.sh" up "$dir" >/dev/null
trap '"$here/apiserver.sh" down "$dir"' EXIT
{
  "$here/apiserver.sh" load "$dir" "$objects"
  k apply -f "$here/../../contrib/kueue"
  k create serviceaccount observer -n "$namespace"
  k create serviceaccount user -n "$namespace"
  k create clusterrolebinding qlens --clusterrole qlens-observer --serviceaccount "$namespace:observer"
  k create rolebinding qlens -n "$namespace" --clusterrole qlens-namespace-user --serviceaccount "$namespace:user"
  account observer
  account user
} >/dev/null
trap - EXIT

printf 'export %s=%q\n' \
  KUEUE_LAB_ADMIN "$dir/kubeconfig" \
  KUEUE_LAB_OBSERVER "$dir/observer.kubeconfig" \
  KUEUE_LAB_USER "$dir/user.kubeconfig" \
  KUEUE_LAB_NAMESPACE "$namespace" \
  KUEUE_LAB_RECORDING "$recording"
