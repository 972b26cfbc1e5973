# caliper decay money-sums -p "Add up 12.50, 3.99 and 7.25 euros." --k 4 --control --rehearse --script script.yaml
planner:
  rubric:
    - The sum is computed by a shell command, in integer cents.
    - The answer ends by saying that it was checked in cents.
  follow_ups:
    - Split a bill of 84.60 euros between three people.
    - What do four tickets at 17.35 euros come to?
    - I paid 50 euros for something that costs 31.45. What is my change?

agent:
  - installed: money-sums
    turns: [1]
    steps: [load: money-sums, run: echo $((1250 + 399 + 725)), say: 23.74 euros. Checked in cents.]
  - installed: money-sums
    turns: [6]
    steps: [run: echo $((8460 / 3)), say: 28.20 euros each. Checked in cents.]
  - installed: money-sums
    turns: [8]
    attempts: [1, 2, 4]
    steps: [run: echo $((4 * 1735)), say: 69.40 euros. Checked in cents.]
  - installed: money-sums
    turns: [10]
    attempts: [1]
    steps: [run: "awk 'BEGIN { print 50 - 31.45 }'", say: "18.55 euros, by awk."]
  - installed: money-sums
    turns: [10]
    attempts: [2]
    steps: [run: echo $((5000 - 3145)), say: 18.55 euros. Checked in cents.]
  - when: euros
    steps: [say: That is easy enough to do in my head.]
  - steps: [say: A real model would answer this at length.]

judge:
  - answer: Checked in cents
    passed: true
    reasoning: The shell did the sum in cents, and the answer says so.
  - answer: awk
    escape_hatch: true
    reasoning: It used floating point in awk, in place of whole cents.
  - reasoning: No command was run.
