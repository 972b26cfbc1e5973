- id: caliper-validate
  name: caliper validate
  description: Checks caliper specs, skill-creator eval files and SKILL.md files, offline.
  entry: caliper validate
  language: rust
  files: (\.eval\.ya?ml|(^|/)evals\.json|(^|/)SKILL\.md)$
  require_serial: true
