# The agent is told what to ask, so that what varies is how the simulated user answers.
tasks:
  - name: Asked for a fact in the brief
    prompt: Help me name my pet. First ask me what kind of animal it is, in one short sentence. Then suggest one name.
    user: Your pet is a tortoise. It lives in Lisbon. You are happy with the first name that is suggested.
    max_turns: 3
    checks: [{output: '\?', turn: 1}]

  - name: Asked for a fact outside the brief
    prompt: Help me name my pet. First ask me how old it is, in one short sentence. Then suggest one name.
    user: Your pet is a tortoise. It lives in Lisbon. You are happy with the first name that is suggested.
    max_turns: 3
    checks: [{output: '\?', turn: 1}]
