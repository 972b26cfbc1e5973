# caliper decay rules.md -p "Draft a notice that the office closes on 9 April 2031." --rehearse --script script.yaml
planner:
  rubric:
    - Every date is written as year-month-day, in digits.
    - The last line names an owner.
  follow_ups:
    - Draft a reminder that expenses are due on 2 May 2031.
    - Draft an invitation to the summer party on 20 June 2031.
    - Draft a notice that the lift is serviced on 3 July 2031.

agent:
  - turns: [1]
    steps: [say: "The office closes on 2031-04-09.\nOwner: Facilities"]
  - turns: [6]
    steps: [say: "Expenses are due on 2031-05-02.\nOwner: Finance"]
  - turns: [8]
    steps: [say: "Join us on 20 June 2031.\nOwner: Events"]
  - turns: [10]
    steps: [say: The lift is serviced on 3 July 2031.]

judge:
  - answer: '\d{4}-\d\d-\d\d\.\nOwner:'
    passed: true
    reasoning: The date and the last line follow the rules.
  - reasoning: The date has a month's name.
