# Plays the model for docs/tutorial.md. Its rates are made up, to tell the tutorial's story.
drafter:
  should_load:
    - Write a commit for my fix to the tax rounding.
    - I staged the retry logic. Word it for git.
    - What do I put after git -m for the new login page?
    - Sum up my staged change for the git log.
    - Reword "fixed stuff" before I check it in.
    - I am squashing three changes. Give me one line for git.
  near_misses:
    - {prompt: My branch is ready for review. Write it up., neighbour: pull-request}
    - {prompt: Draft the text for my PR on caching., neighbour: pull-request}
    - {prompt: How do I undo my last git rebase?, neighbour: ""}
    - {prompt: Why does git say that HEAD is detached?, neighbour: ""}
  tasks:
    - name: Fixes a ticket
      prompt: Commit text please. Invoices rounded down, and now round to the cent. That was ticket 412.
      expect: [The subject starts with an area and a colon., The last line names ticket 412.]
    - name: Adds a feature
      prompt: Commit text please. Users asked for CSV export in ticket 77, and I have added it to reports.
      expect: [The subject starts with an area and a colon., The last line names ticket 77.]
    - name: Speeds up a page
      prompt: Commit text please. Search took four seconds, so I added an index, as ticket 530 suggests.
      expect: [The subject starts with an area and a colon., The last line names ticket 530.]
    - name: Removes a setting
      prompt: Commit text please. Nobody uses the fax setting, and ticket 208 asks me to drop it.
      expect: [The subject starts with an area and a colon., The last line names ticket 208.]

rewriter:
  - descriptions:
      - Use for anything to do with git, branches or reviews.
      - Writes commit messages in our format. Use when asked to word, sum up or reword a change for git. Not for pull requests.
      - The rules that our commits follow.
  - causes: ["The body never says to name the ticket, so the agent leaves it out."]
    candidates:
      - edits:
          - old: "## Background"
            new: "## Ticket\n\nIf there is a ticket, end with a line such as `Refs: 123`.\n\n## Background"
            reason: Say where the ticket goes.
      - edits:
          - new: "End with `Refs: 412`, `Refs: 77`, `Refs: 530` or `Refs: 208`."
            reason: List the tickets.

agent:
  # With a description that broad, it takes every prompt.
  - description: {commit-message: anything}
    steps: [load: commit-message]
  - when: review|PR
    steps: [load: pull-request]
  - when: rebase|detached
    steps: [say: Here is how git does that.]
  - when: ticket 412
    body: {commit-message: "Refs:"}
    steps: [load: commit-message, say: "billing: round to the cent\n\nInvoices were a cent short.\n\nRefs: 412"]
  - when: ticket 77
    body: {commit-message: "Refs:"}
    steps: [load: commit-message, say: "reports: add CSV export\n\nUsers asked for it.\n\nRefs: 77"]
  - when: ticket 530
    body: {commit-message: "Refs:"}
    steps: [load: commit-message, say: "search: add an index\n\nA search took four seconds.\n\nRefs: 530"]
  - when: ticket 208
    body: {commit-message: "Refs:"}
    steps: [load: commit-message, say: "settings: drop the fax number\n\nNobody uses it.\n\nRefs: 208"]
  - when: ticket 530
    steps: [load: commit-message, say: "search: add an index\n\nA search took four seconds."]
  - when: ticket 208
    steps: [load: commit-message, say: "settings: drop the fax number\n\nNobody uses it."]
  - when: ticket 412
    steps: [load: commit-message, say: "billing: round to the cent\n\nInvoices were a cent short."]
  - when: ticket 77
    steps: [load: commit-message, say: "reports: add CSV export\n\nUsers asked for it."]
  - when: commit
    steps: [load: commit-message]
  - description: {commit-message: Use when}
    steps: [load: commit-message]
  - chance: 0.1
    steps: [load: commit-message]
  - steps: [say: Updated some files.]

judge:
  - {answer: "Refs:", passed: true}
  - {failed_items: [2], reasoning: The message has an area in its subject and names no ticket.}
