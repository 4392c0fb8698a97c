#!/usr/bin/env bash
# Stops the etcd and kube-apiserver that `up.sh DIR` started.
exec "$(dirname "$0")/apiserver.sh" down "${1:?usage: down.sh DIR}"
