name: CI
on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 3 * * 1"
  workflow_call:
permissions:
  contents: read
jobs:
  linux:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v3
      - name: Let bubblewrap make namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
      - if: github.event_name == 'schedule'
        run: tests/run --all
      - run: examples/quickstart
      - run: cargo package --locked
  macos:
    runs-on: macos-latest
    steps:
      - uses: actions/checkout@v6
      - run: cargo test --locked
      - run: examples/quickstart
