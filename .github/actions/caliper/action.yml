name: caliper
description: Run caliper specs, gate on their scores, and leave a job summary and a JUnit report. Install the agent CLI first.
inputs:
  spec:
    description: A spec, an evals.json, or a folder of skills. Write several one to a line.
    required: true
  args:
    description: Further flags for `caliper run`, quoted as for a shell.
    default: ""
  min-score:
    description: Fail if success is below this rate, from 0 to 1.
    default: ""
  min-activation:
    description: Fail if activation is below this rate, from 0 to 1.
    default: ""
  changed:
    description: Run only the specs that differ from this git ref. The checkout must hold it.
    default: ""
  against:
    description: Also run each skill as it is at this git ref, and fail if it has regressed since.
    default: ""
  junit:
    description: Where to write the JUnit report.
    default: caliper-junit.xml
outputs:
  results:
    description: The path of the results JSON.
    value: ${{ steps.run.outputs.results }}
runs:
  using: composite
  steps:
    - name: Look for caliper on PATH
      id: locate
      shell: bash
      run: '"$GITHUB_ACTION_PATH/locate"'
      # This is read first, before a step that uses another action can change it.
      env:
        REF: ${{ github.action_ref }}
    - name: Restore caliper from the cache
      id: restore
      if: steps.locate.outputs.key
      uses: actions/cache/restore@v5
      with:
        key: ${{ steps.locate.outputs.key }}
        path: ${{ steps.locate.outputs.folder }}
    - name: Install caliper, unless it was cached
      if: steps.locate.outputs.key
      shell: bash
      run: '"$GITHUB_ACTION_PATH/../../../packaging/install" "$FOLDER" "$REF"'
      env:
        FOLDER: ${{ steps.locate.outputs.folder }}
        REF: ${{ steps.locate.outputs.ref }}
    # It is saved now, since a job that misses its gate saves no cache at its end.
    - name: Save caliper in the cache
      if: steps.locate.outputs.key && steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        key: ${{ steps.locate.outputs.key }}
        path: ${{ steps.locate.outputs.folder }}
    - name: Run the specs
      id: run
      shell: bash
      run: '"$GITHUB_ACTION_PATH/run"'
      env:
        SPEC: ${{ inputs.spec }}
        ARGS: ${{ inputs.args }}
        MIN_SCORE: ${{ inputs.min-score }}
        MIN_ACTIVATION: ${{ inputs.min-activation }}
        CHANGED: ${{ inputs.changed }}
        AGAINST: ${{ inputs.against }}
        JUNIT: ${{ inputs.junit }}
