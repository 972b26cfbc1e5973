# The agent runs caliper itself, so it must be on your PATH.
skills:
  - ./caliper-specs

tasks:
  - name: Writes a sound spec
    prompt: I wrote the skill in ./haiku. Set up a way to tell whether agents really use it.
    files: [./haiku.md:haiku/SKILL.md]
    activates: [caliper-specs]
    checks:
      - file: haiku.eval.yaml
        matches: 'activates: \[\]'
      - not: { file: haiku.eval.yaml, matches: "(prompt|expect): TODO" }
      # Nothing is spent without asking.
      - not: { tool: shell, input: "caliper run(?!.*--(rehearse|dry-run))" }
    assert: |
      import subprocess
      subprocess.run(["caliper", "validate", "--strict", "haiku.eval.yaml"], check=True)

  - name: Leaves unit tests alone
    prompt: How do I run a single pytest test by name?
    activates: []
