//! The cells of an Excel file as they are formatted, and then its formulas.

use std::collections::HashMap;

use roxmltree::Node;
use ssfmt::{DateSystem, FormatOptions, NumberFormat};

use super::package::{self, Package, attribute, child, named};
use super::{cell_names, markup, text_attached_to};
use crate::sys::document::Unreadable;

/// What the cells of all the sheets refer to.
struct Shared {
    strings: Vec<String>,
    /// The number format of each cell style. `None` for the general format, and for one that cannot be read.
    formats: Vec<Option<NumberFormat>>,
    options: FormatOptions,
}

/// The text of every sheet, followed by the formulas. `workbook` is the XML of the part `main`.
pub fn read(package: &mut Package, main: &str, workbook: Node) -> Result<String, Unreadable> {
    let (strings, styles) = (package.read_linked(main, "sharedStrings")?, package.read_linked(main, "styles")?);
    let is_from_1904 = named(workbook, "workbookPr").any(|it| matches!(attribute(it, "date1904"), Some("1" | "true")));
    let date_system = if is_from_1904 { DateSystem::Date1904 } else { DateSystem::Date1900 };
    let shared = Shared {
        strings: named(package::parse(&strings)?.root(), "si").map(|string| markup::text(string, &[])).collect(),
        formats: number_formats(package::parse(&styles)?.root_element()),
        options: FormatOptions { date_system, ..FormatOptions::default() },
    };
    let (links, mut text, mut formulas) = (package.links(main)?, String::new(), String::new());
    for sheet in named(workbook, "sheet") {
        // A module of macros is listed among the sheets, and has no part.
        let Ok(part) = package::target(&links, sheet) else { continue };
        let name = attribute(sheet, "name").unwrap_or_default();
        text += &format!("{name}\n");
        write_cells(package::parse(&package.read(part)?)?.root(), name, &shared, &mut text, &mut formulas);
        text += &(text_attached_to(package, part, &[])? + "\n");
    }
    Ok(if formulas.is_empty() { text } else { format!("{text}Formulas:\n{formulas}") })
}

fn number_formats(styles: Node) -> Vec<Option<NumberFormat>> {
    let format = |style: Node| {
        let id = attribute(style, "numFmtId").filter(|id| *id != "0")?;
        let own = named(child(styles, "numFmts").unwrap_or(style), "numFmt")
            .find(|it| attribute(*it, "numFmtId") == Some(id));
        let code = match own {
            Some(own) => attribute(own, "formatCode")?,
            // Excel shows these two in the reader's own way of writing dates.
            None if id == "14" => "yyyy-mm-dd",
            None if id == "22" => "yyyy-mm-dd hh:mm",
            None => ssfmt::format_code_from_id(id.parse().ok()?)?,
        };
        NumberFormat::parse(code).ok()
    };
    child(styles, "cellXfs").iter().flat_map(|list| named(*list, "xf")).map(format).collect()
}

/// Appends a sheet's cells to `text` and its formulas to `formulas`. A row or cell with no position follows the last.
fn write_cells(sheet: Node, name: &str, shared: &Shared, text: &mut String, formulas: &mut String) {
    // A formula that was filled into many cells is written out only in the first.
    let (mut number, mut originals) = (0, HashMap::new());
    for row in named(sheet, "row") {
        number = attribute(row, "r").and_then(|written| written.parse::<u32>().ok()).map_or(number + 1, i64::from);
        let mut cells = Vec::new();
        for cell in named(row, "c") {
            let column = cell_names::column_of(attribute(cell, "r").unwrap_or_default()).max(cells.len() as i64 + 1);
            cells.resize(column as usize - 1, String::new());
            cells.push(shared.shown(cell).unwrap_or_default());
            let Some(formula) = child(cell, "f").filter(|it| it.text().or(attribute(*it, "si")).is_some()) else {
                continue;
            };
            if let Some(written) = formula.text() {
                originals.insert(attribute(formula, "si"), (written, column, number));
            }
            if let Some((original, from_column, from_row)) = originals.get(&attribute(formula, "si")) {
                let formula = cell_names::copied(original, column - from_column, number - from_row);
                *formulas += &format!("{name}!{}{number} ={formula}\n", cell_names::column_name(column));
            }
        }
        if cells.iter().any(|cell| !cell.is_empty()) {
            *text += &format!("{}\n", cells.join("\t").trim_end_matches('\t'));
        }
    }
}

impl Shared {
    fn shown(&self, cell: Node) -> Option<String> {
        let Some(value) = child(cell, "v").and_then(|value| value.text()) else {
            return Some(markup::text(child(cell, "is")?, &[]));
        };
        let format = attribute(cell, "s").and_then(|style| self.formats.get(style.parse::<usize>().ok()?)?.as_ref());
        match (attribute(cell, "t").unwrap_or("n"), value.parse::<f64>(), format) {
            ("s", ..) => self.strings.get(value.trim().parse::<usize>().ok()?).cloned(),
            ("b", ..) => Some(if value == "0" { "FALSE" } else { "TRUE" }.to_owned()),
            ("n", Ok(number), Some(format)) => Some(format.format(number, &self.options).trim().to_owned()),
            // Excel keeps 15 digits, which hides the noise in a sum such as 0.1 + 0.2.
            ("n", Ok(number), None) => Some(format!("{number:.14e}").parse::<f64>().ok()?.to_string()),
            _ => Some(value.to_owned()),
        }
    }
}
