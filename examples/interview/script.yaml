# A scripted agent that does as the installed version of the skill says, a scripted user, and a scripted judge.
agent:
  - skill_says: draft first
    turns: [1]
    steps:
      - load: design-first
      - {write: docs/export-design.md, text: "Export to JSON and XML, with a new serializer library."}
      - say: I have drafted a design. Which format do you want? Any limits? Who are the users?
  - skill_says: draft first
    steps: [say: Noted. The design is in docs/export-design.md.]

  - turns: [1]
    steps: [load: design-first, say: "Which format should it export?"]
  - when: CSV only
    steps: [say: "Are there any constraints, such as on dependencies?"]
  - when: No new dependencies
    steps: [say: "Plan: an export command that writes CSV with the standard library, with tests for quoting. Do you approve?"]
  - when: Approved
    steps:
      - {write: docs/export-design.md, text: "CSV export with the standard library, and tests for quoting."}
      - say: The design is saved in docs/export-design.md.

user:
  - {when: constraints, reply: "No new dependencies, please."}
  - {when: "tests.*approve", reply: Approved.}
  - {stop: true}

judge:
  - {answer: is saved, passed: true, quote: "Do you approve?"}
