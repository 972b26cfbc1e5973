agent:
  - steps:
      - load: stock-check
      - mcp: stock/count
        input: { size: M6 }
      - say: No, there are only 32.
