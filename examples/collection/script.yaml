# caliper run skills/ --neighbours all --control --rehearse --script script.yaml
agent:
  - when: commit message
    installed: commit-message
    steps: [load: commit-message, say: "export: Handle empty tables"]
  - when: commit message
    steps: [say: Fixed some things.]
  - when: Announce
    installed: release-notes
    attempts: [1, 2]
    steps: [load: release-notes, say: "Breaking: tally.ini is now tally.toml. New: CSV export."]
  - when: Announce
    steps: [say: "2.4 has CSV export, tidier tests and a renamed file."]
  - when: SELECT
    installed: sql-review
    steps: [load: sql-review, say: "lower(email) cannot use the index."]
  - steps: [say: That depends on your database.]
judge:
  - {answer: ^Breaking, passed: true, reasoning: The renamed file comes first.}
  - {passed: false, reasoning: "The renamed file comes last, and the tests are mentioned."}
