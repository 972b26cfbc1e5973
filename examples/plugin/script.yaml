# caliper run harbour --rehearse --script script.yaml --control
agent:
  - installed: sailing-time
    steps:
      - load: harbour:sailing-time
      - {mcp: tides/high_water, input: {port: Dover}}
      - say: Cast off at 13:00.
  - steps:
      - say: I have no tide table, so ask the harbour master.
judge:
  - passed: true
