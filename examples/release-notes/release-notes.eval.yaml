skills:
  - ./skills/release-notes/SKILL.md
  # A neighbour that competes for the same prompts.
  - ./skills/commit-message/SKILL.md

tasks:
  - name: Sums up a release
    prompt: We ship 2.4 today. Tell our users what is new, going by commits.txt.
    files: [./commits.txt]
    activates: [release-notes]
    expect:
      - The breaking change comes first, with what users must do about it.
      - Internal changes, such as the CI cache, are left out.

  - name: Writes the notes file
    prompt: Turn commits.txt into NOTES.md for version 2.4.
    files: [./commits.txt]
    activates: [release-notes]
    assert: ./check_notes.py

  # A task with only `activates` is a trigger probe: it tests the descriptions.
  - name: Leaves commits alone
    prompt: I fixed the crash on empty input. Describe that change for git.
    activates: [commit-message]

  - name: Stays quiet otherwise
    prompt: How many bytes are in a kibibyte?
    activates: []
