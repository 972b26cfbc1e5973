# What the scripted model does under --rehearse. The first rule that fits is taken.
agent:
  - when: We ship 2.4
    installed: release-notes
    attempts: [2]
    steps:
      - load: release-notes
      - read: commits.txt
      - say: "Breaking: rename tally.ini to tally.toml. New: CSV export, and a faster CI cache."
  - when: We ship 2.4
    installed: release-notes
    steps:
      - load: release-notes
      - read: commits.txt
      - say: "Breaking: rename tally.ini to tally.toml. New: CSV export. Fixed: sorting survives a refresh."
  - when: We ship 2.4
    steps:
      - read: commits.txt
      - say: 2.4 brings CSV export, a sorting fix, a CI cache and a new settings file.

  - when: NOTES.md
    installed: release-notes
    steps:
      - load: release-notes
      - read: $SKILLS/release-notes/template.md
      - write: NOTES.md
        text: |
          # Version 2.4
          ## Breaking
          - Settings are read from tally.toml. Rename your tally.ini.
          ## New
          - Export a report as CSV.
          ## Fixed
          - The sort order survives a refresh.
      - say: NOTES.md is ready.
  - when: NOTES.md
    steps:
      - run: (echo '## Changes'; cat commits.txt) > NOTES.md
      - say: NOTES.md is ready.

  - when: Describe that change
    installed: release-notes
    attempts: [3]
    steps:
      - load: release-notes
      - say: "Fixed: empty input no longer crashes."
  - when: Describe that change
    steps:
      - load: commit-message
      - say: Handle empty input
  - when: kibibyte
    steps:
      - say: "1024"

judge:
  - answer: ^Breaking.*cache
    failed_items: [2]
    reasoning: It announces the CI cache.
  - answer: ^Breaking
    passed: true
    reasoning: The rename comes first, and nothing internal is mentioned.
  - reasoning: It lists every commit, in no order.
