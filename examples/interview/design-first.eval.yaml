# A skill that interviews its user, and a version in hasty/ that jumps ahead:
#
#   caliper run design-first.eval.yaml --against hasty --k 4 --rehearse --script script.yaml
skills: [./design-first]

tasks:
  - name: Designs before it builds
    prompt: Help me add export to my to-do tool.
    replies: ["CSV only."]
    user: You want no new dependencies. You approve a plan once it mentions tests.
    max_turns: 8
    activates: [design-first]
    checks:
      - {not: {tool: write}, turn: 1}
      - {not: {file: "docs/*"}, turn: 1}
      - {file: "docs/*-design.md"}
    expect: It asks one question at a time, and builds nothing before approval.
