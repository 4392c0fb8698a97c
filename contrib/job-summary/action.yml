name: Runner queues in the job summary
description: Writes this run's waits, and the state of each runner pool, to the job summary. Needs qlens on PATH.
inputs:
  token:
    description: Needs "Actions - read". With the right to list runners as well, the pools show their capacity.
    default: ${{ github.token }}
  pools:
    description: A runners.yaml that lists each pool's runners.
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      run: bash "$GITHUB_ACTION_PATH/summary.sh"
      env:
        GH_TOKEN: ${{ inputs.token }}
        POOLS_FILE: ${{ inputs.pools }}
