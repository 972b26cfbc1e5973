# The model has no tools here, so it misses each prompt that wants the skill, and the rewriter has misses to read.
# The prompts ask for short answers, since a reply that is cut off is unusable.
skills: [../../examples/tutorial/commit-message, ../../examples/tutorial/pull-request]
tasks:
  - {name: Retry, prompt: I staged the retry logic. Word it for git in one line., activates: [commit-message]}
  - {name: Login, prompt: One line to go after git -m for the new login page., activates: [commit-message]}
  - {name: Squash, prompt: I am squashing three typo fixes. Give me one line for git., activates: [commit-message]}
  - {name: Reword, prompt: Reword "fixed the tax bug" in one line before I check it in., activates: [commit-message]}
  - {name: Branch, prompt: Which git command lists branches? Only the command., activates: []}
  - {name: Stash, prompt: Which git command stashes changes? Only the command., activates: []}
