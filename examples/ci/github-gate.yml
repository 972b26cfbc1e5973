# Gates a pull request on a skill's scores. Replace OWNER with the account that hosts caliper.
name: Skill eval
on: pull_request
permissions:
  contents: read
jobs:
  eval:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - run: npm install -g @anthropic-ai/claude-code@2.1.358
      - uses: OWNER/caliper/.github/actions/caliper@main
        with:
          spec: my-skill.eval.yaml
          args: --k 5 --max-cost 5
          min-score: "0.8"
          min-activation: "0.9"
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
