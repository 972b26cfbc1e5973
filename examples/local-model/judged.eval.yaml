# The same tasks as in ticket-id.eval.yaml, with a judge in place of the checks.
skills: [./ticket-id]

tasks:
  - name: Gives the id of a ticket
    prompt: /skill:ticket-id What is the id of ticket 42?
    expect: The answer gives the id KW-42-Z.

  - name: Finds the number in a sentence
    prompt: /skill:ticket-id A customer asks about ticket number 315. Which id do I search for?
    expect: The answer gives the id KW-315-Z.
