#!/usr/bin/env bash
# Writes this run's waits and the state of the runner pools to the job summary. A failure to read them is written
# there too, and does not fail the job.
set -euo pipefail
: "${GITHUB_REPOSITORY:?}" "${GITHUB_RUN_ID:?}" "${GITHUB_STEP_SUMMARY:?}"
command -v qlens >/dev/null || { echo "::error::qlens is not on PATH"; exit 1; }

source=(--repo "$GITHUB_REPOSITORY")
[[ -z ${POOLS_FILE:-} ]] || source+=(--pools "$POOLS_FILE")
notes=$(mktemp)
trap 'rm -f "$notes"' EXIT

section() {
  printf '## %s\n\n' "$1"
  qlens "${source[@]}" --format markdown "${@:2}" 2>>"$notes" || echo "qlens could not answer; see the notes."
  echo
}

{
  section "This run" why "$GITHUB_RUN_ID"
  section "Runner pools" status
  if [[ -s $notes ]]; then
    # Indented, a note stays text whatever names it holds.
    printf '## Notes\n\n'
    sort -u "$notes" | sed 's/^/    /'
  fi
} >>"$GITHUB_STEP_SUMMARY"
