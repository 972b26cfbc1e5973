agent:
  - not_installed: expense-sheet
    steps: [run: cp receipts.csv expenses.csv, say: Excel can open expenses.csv.]
  - steps:
      - load: expense-sheet
      - read: receipts.csv
      - run: python3 "$(find "$HOME" -name make_sheet.py)" receipts.csv expenses.xlsx
      - say: I made expenses.xlsx. The total is 342.75.
judge:
  - when: (?s)Hotel\t240.*Total\s+342\.75
    passed: true
    quote: Total 342.75
    reasoning: The workbook has the three receipts, and the same total as the answer.
