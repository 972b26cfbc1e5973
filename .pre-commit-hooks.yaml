- id: caliper-validate
  name: caliper validate
  description: Checks caliper specs, skill-creator eval files and SKILL.md files, offline.
  entry: packaging/pre-commit validate
  language: script
  files: &files (\.eval\.ya?ml|(^|/)evals\.json|(^|/)SKILL\.md)$
  require_serial: true
- id: caliper-validate-installed
  name: caliper validate
  description: The same check, with the caliper that is on PATH.
  entry: caliper validate
  language: system
  files: *files
  require_serial: true
