# The server starts with each attempt. `--ablate mcp:stock` runs the skill without it.
skills:
  - ./stock-check

mcp:
  stock:
    command: python3
    args: [./stock_server.py]

tasks:
  - name: Asks the warehouse
    prompt: Can we promise a customer 40 of the M6 bolts?
    activates: [stock-check]
    checks:
      - tool: stock/count
        input: M6
      - output: "32"
