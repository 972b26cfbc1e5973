# The work here is a file. The checks and the judge read the workbook as text, and the report keeps it.
skills:
  - ./expense-sheet

tasks:
  - name: Makes a workbook with a live total
    prompt: Turn receipts.csv into an Excel file that I can send to accounting.
    files: [./receipts.csv]
    activates: {must: [expense-sheet]}
    checks:
      - {file: "*.xlsx", matches: 'C5 =SUM\(C2:C4\)'}
      - {tool: shell, input: make_sheet\.py, count: {min: 1, max: 2}}
    expect:
      - The workbook has every receipt, with its amount.
      - The total that the answer states is the one in the workbook.
    # With LibreOffice installed, this gives the judge and the report a picture of the sheet:
    # render: soffice --headless "-env:UserInstallation=file://$(mktemp -d)" --convert-to png *.xlsx
