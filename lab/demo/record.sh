#!/bin/bash
# Records the demo's Slurm and Kueue anew, into their crates. Run as root, with no other Slurm lab up:
#   lab/demo/record.sh QLENS
set -euo pipefail
cd "$(dirname "$0")/../.."
corpus=${QLENS_CORPUS:-../shared}
state=$(mktemp -d /var/tmp/qlens.XXXXXX)
chmod 1777 "$state"
cp "${1:?usage: record.sh QLENS}" "$state/qlens"
trap 'lab/slurm/lab.sh down "$state/slurm" && rm -rf "$state"' EXIT
lab/slurm/lab.sh up "$state/slurm" lab/demo/scenario.sh
lab/slurm/lab.sh load "$state/slurm" >/dev/null
setpriv --reuid lab-ada --regid lab-ada --init-groups env -i PATH="$PATH" HOME="$state" TZ=UTC \
  SLURM_CONF="$state/slurm/slurm.conf" "$state/qlens" snapshot --slurm "$state/snapshot"
python3 lab/demo/restage.py "$state/snapshot" "$corpus/kueue/recordings/fair-preemption" crates
