agent:
  - when: Why is this slow
    steps: [load: sql-review, say: "lower(email) cannot use the index; index that expression."]
  - when: busy table
    attempts: [1]
    steps: [load: sql-review, say: "Add it as nullable, fill it in, then add the constraint."]
  - steps: [load: data-helper, say: "Let us look at the rows first."]
