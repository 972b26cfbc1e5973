# `activates` is the exact set, so a chain is tested by naming every link.
skills:
  - ./incident-report
  - ./timeline

tasks:
  - name: A report needs both
    prompt: Write up last night's outage for the team, from pager.log.
    files: [./pager.log]
    activates: [incident-report, timeline]
    checks:
      - output: 02:14 UTC
  - name: A timeline needs one
    prompt: Put the events in pager.log in order.
    files: [./pager.log]
    activates: [timeline]
