"""Writes a CSV file as a workbook, with a total under its last column. It needs no package."""

import csv
import sys
import zipfile
from xml.sax.saxutils import escape

OPEN = "http://schemas.openxmlformats.org"
RELATIONS = f"{OPEN}/officeDocument/2006/relationships"
SPACES = f'xmlns="{OPEN}/spreadsheetml/2006/main" xmlns:r="{RELATIONS}"'
TYPES = "application/vnd.openxmlformats-officedocument.spreadsheetml"


def text(words: str) -> str:
    return f'<c t="inlineStr"><is><t>{escape(words)}</t></is></c>'


def sheet(header: list[str], lines: list[list[str]]) -> str:
    rows = ["".join(map(text, header))]
    rows += ["".join(map(text, line[:-1])) + f"<c><v>{float(line[-1])}</v></c>" for line in lines]
    column, total = chr(ord("A") + len(header) - 1), round(sum(float(line[-1]) for line in lines), 2)
    formula = f"<c><f>SUM({column}2:{column}{len(rows)})</f><v>{total}</v></c>"
    rows.append(text("Total") + text("") * (len(header) - 2) + formula)
    data = "".join(f'<row r="{number}">{row}</row>' for number, row in enumerate(rows, 1))
    widths = f'<cols><col min="1" max="{len(header)}" width="20" customWidth="1"/></cols>'
    return f"<worksheet {SPACES}>{widths}<sheetData>{data}</sheetData></worksheet>"


def relation(kind: str, target: str) -> str:
    link = f'<Relationship Id="r1" Type="{RELATIONS}/{kind}" Target="{target}"/>'
    return f'<Relationships xmlns="{OPEN}/package/2006/relationships">{link}</Relationships>'


def main(source: str, target: str) -> None:
    with open(source, newline="", encoding="utf-8-sig") as file:
        header, *lines = [line for line in csv.reader(file) if line]
    types = '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    types += f'<Override PartName="/xl/workbook.xml" ContentType="{TYPES}.sheet.main+xml"/>'
    types += f'<Override PartName="/xl/sheet.xml" ContentType="{TYPES}.worksheet+xml"/>'
    sheets = '<sheets><sheet name="Expenses" sheetId="1" r:id="r1"/></sheets>'
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{OPEN}/package/2006/content-types">{types}</Types>',
        "_rels/.rels": relation("officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f"<workbook {SPACES}>{sheets}</workbook>",
        "xl/_rels/workbook.xml.rels": relation("worksheet", "sheet.xml"),
        "xl/sheet.xml": sheet(header, lines),
    }
    with zipfile.ZipFile(target, "w") as workbook:
        for name, xml in parts.items():
            workbook.writestr(zipfile.ZipInfo(name), xml, zipfile.ZIP_DEFLATED)
    print(f"Wrote {len(lines)} rows to {target}")


main(*sys.argv[1:])
