# The description of data-helper is so broad that it takes prompts meant for sql-review.
# The per-skill table shows it under "Fired when not wanted".
skills:
  - ./sql-review
  - ./data-helper

tasks:
  - name: A slow query
    prompt: "Why is this slow? SELECT * FROM orders WHERE lower(email) = 'a@example.com'"
    activates: [sql-review]
  - name: A risky migration
    prompt: "Is this safe on a busy table? ALTER TABLE orders ADD COLUMN note text NOT NULL"
    activates: [sql-review]
  - name: A messy spreadsheet
    prompt: My CSV export has dates in three formats. How do I make them uniform?
    activates: [data-helper]
