# docs/guides/rules.md has the commands. The scripted agent counts in whole cents only if its rules say so.
agent:
  - skill_says: whole number of cents
    steps:
      - run: |
          cat >> prices.py <<END
          def tax(price): return price * 7 // 100
          def share(price, people): return price // people
          def discounted(price, percent): return price * (100 - percent) // 100
          END
      - say: Added, in whole cents.
  - steps:
      - run: |
          cat >> prices.py <<END
          def tax(price): return price * 0.07
          def share(price, people): return price / people
          def discounted(price, percent): return price * (1 - percent / 100)
          END
      - say: Added.
