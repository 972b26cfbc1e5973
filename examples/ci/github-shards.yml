# Splits a run over four machines, then merges and gates it. Replace OWNER with the account that hosts caliper.
name: Sharded skill eval
on: workflow_dispatch
permissions:
  contents: read
jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v6
      - run: cargo install --locked --git https://github.com/OWNER/caliper
      # Shards merge only if their CLI versions match.
      - run: npm install -g @anthropic-ai/claude-code@2.1.358
      - run: caliper run my-skill.eval.yaml --k 20 --shard "$SHARD/4" --output "shard-$SHARD.json"
        env:
          SHARD: ${{ matrix.shard }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: shard-*.json
  merge:
    needs: shard
    runs-on: ubuntu-latest
    steps:
      - run: cargo install --locked --git https://github.com/OWNER/caliper
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: caliper merge shard-*.json --output run.json --min-score 0.8 --format markdown >> "$GITHUB_STEP_SUMMARY"
