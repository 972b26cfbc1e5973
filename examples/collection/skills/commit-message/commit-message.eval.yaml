skills: [.]

tasks:
  - name: A bug fix
    prompt: I fixed the exporter's crash on empty tables. What should the commit message be?
    activates: [commit-message]
    checks:
      - output: "^[a-z]+: [A-Z][^.]{1,40}$"
  - name: A new option
    prompt: Write a commit message. The server now takes a --port flag.
    activates: [commit-message]
    checks:
      - output: "^[a-z]+: [A-Z][^.]{1,40}$"
