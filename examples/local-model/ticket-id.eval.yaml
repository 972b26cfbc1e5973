# No model can know this format without the skill. A small model does not look for a skill by
# itself, so these prompts invoke it by name, in pi's syntax. They test its body, not its description.
skills: [./ticket-id]

tasks:
  - name: Gives the id of a ticket
    prompt: /skill:ticket-id What is the id of ticket 42?
    checks: [output: KW-42-Z]

  - name: Finds the number in a sentence
    prompt: /skill:ticket-id A customer asks about ticket number 315. Which id do I search for?
    checks: [output: KW-315-Z]
