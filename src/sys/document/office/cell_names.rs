//! Names of cells, such as `B4`, alone and in formulas.

use std::sync::LazyLock;

use fancy_regex::{Captures, Regex};

use crate::base::pattern::regex;

/// Text in quotes, or else a cell, some whole columns or some whole rows.
const REFERENCE: &str =
    r#""[^"]*"|'[^']*'|(?<![\w.$])(\$?[A-Z]{1,3}(?:\$?\d+|:\$?[A-Z]{1,3})|\$?\d+:\$?\d+)(?![\w(!\[])"#;
const COLUMN_OR_ROW: &str = r"\$?(?:[A-Z]+|\d+)";

/// The number of the column that `name` starts with: 1 for `A`, and 27 for `AA`.
pub fn column_of(name: &str) -> i64 {
    let letters = name.bytes().take_while(u8::is_ascii_uppercase).take(3);
    letters.fold(0, |column, letter| column * 26 + i64::from(letter - b'@'))
}

pub fn column_name(column: i64) -> String {
    if column < 1 {
        return String::new();
    }
    format!("{}{}", column_name((column - 1) / 26), char::from(b'A' + ((column - 1) % 26) as u8))
}

/// `formula` as it reads when it is copied by so many columns and rows.
pub fn copied(formula: &str, columns: i64, rows: i64) -> String {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| [REFERENCE, COLUMN_OR_ROW].map(regex));
    let shift = |part: &Captures<str>| match part[0].parse::<i32>() {
        _ if part[0].starts_with('$') => part[0].to_owned(),
        Ok(row) => (i64::from(row) + rows).to_string(),
        Err(_) => column_name(column_of(&part[0]) + columns),
    };
    let shift_all = |found: &Captures<str>| match found.get(1) {
        Some(reference) => PATTERNS[1].replace_all(reference.as_str(), shift).into_owned(),
        None => found[0].to_owned(),
    };
    PATTERNS[0].replace_all(formula, shift_all).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_copied_formula_moves_only_its_relative_references() {
        let formula = r#"LOG10(Z1)+$A$1+'Q1'!$A2+SUM(B:B,3:4)&"A1""#;
        assert_eq!(super::copied(formula, 1, 2), r#"LOG10(AA3)+$A$1+'Q1'!$A4+SUM(C:C,5:6)&"A1""#);
    }
}
