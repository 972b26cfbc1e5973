name: caliper
description: Run a caliper spec, gate on its scores, and leave a job summary and a JUnit report. Install the agent CLI first.
inputs:
  spec:
    description: The spec, or an evals.json.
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
    - name: Build caliper, unless it is on PATH
      shell: bash
      run: command -v caliper || cargo install --locked --path "$GITHUB_ACTION_PATH/../../.."
    - name: Run the spec
      id: run
      shell: bash
      run: '"$GITHUB_ACTION_PATH/run"'
      env:
        SPEC: ${{ inputs.spec }}
        ARGS: ${{ inputs.args }}
        MIN_SCORE: ${{ inputs.min-score }}
        MIN_ACTIVATION: ${{ inputs.min-activation }}
        JUNIT: ${{ inputs.junit }}
