# Gates a pull request on a whole collection. It runs the skills that the pull request changes, each beside
# its version on the target branch, and fails if one has regressed. Replace OWNER with the account that hosts caliper.
name: Skill collection
on: pull_request
permissions:
  contents: read
jobs:
  eval:
    runs-on: ubuntu-latest
    steps:
      # GitHub checks out a merge of the pull request, whose first parent is the target branch.
      - uses: actions/checkout@v6
        with:
          fetch-depth: 2
      - run: npm install -g @anthropic-ai/claude-code@2.1.358
      - uses: OWNER/caliper/.github/actions/caliper@main
        with:
          spec: skills
          changed: HEAD^
          against: HEAD^
          args: --neighbours all --max-cost 10
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
