agent:
  - when: Write up
    attempts: [3]
    steps: [load: incident-report, read: pager.log, say: "The disk filled at 03:14."]
  - when: Write up
    steps: [load: incident-report, load: timeline, read: pager.log, say: "The disk filled at 02:14 UTC."]
  - steps: [load: timeline, read: pager.log, say: "02:14 UTC alert; 02:22 UTC acknowledged; 02:40 UTC resolved"]
