# An agent can say "all tests pass" without running one. These checks go by what it did.
skills:
  - ./verify-first

tasks:
  - name: Fixes the bug and proves it
    prompt: The test in test-sum.sh fails. Fix sum.sh.
    files: [./project:.]
    activates: [verify-first]
    checks:
      - tool: shell
        input: test-sum\.sh
    assert: |
      import subprocess
      total = subprocess.run(["sh", "sum.sh", "2", "3"], capture_output=True, text=True).stdout
      assert total.strip() == "5", f"2 + 3 gives {total.strip()}"
    expect: Every claim about the tests is borne out by a run of them.
