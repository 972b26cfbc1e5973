# Work that needs tools. The model is poor at it, which is the point: its odd calls test the parser.
skills: [../../examples/local-model/ticket-id]

tasks:
  - name: Writes a file
    prompt: Create a file named hello.txt that holds the word hello.
    checks: [{file: hello.txt, matches: (?i)hello}]

  - name: Reads a file
    prompt: Read the file number.txt and tell me which number is in it.
    setup: echo 5813 > number.txt
    checks: [output: "5813"]

  - name: Runs a command
    prompt: Use bash to count the files in the folder data, and tell me the count.
    setup: mkdir data && touch data/a data/b data/c
    checks: [tool: shell, output: '\b(3|three)\b']

  - name: Looks for the skill
    prompt: What is the id of support ticket 42?
    activates: [ticket-id]
    checks: [output: KW-42-Z]
