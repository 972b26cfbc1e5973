//! Paragraphs, tables, comments and charts as text. Word, PowerPoint and Excel use the same names for them.

use roxmltree::Node;

use super::package::{attribute, child, named};

/// What a reader sees of `node`. `hidden_styles` are the ids of the styles that hide their text.
pub fn text(node: Node, hidden_styles: &[&str]) -> String {
    let inside = || node.children().map(|child| text(child, hidden_styles)).collect::<String>();
    match node.tag_name().name() {
        // Deleted text, settings, a guide to pronunciation, and a copy of a drawing for older programs.
        "del" | "moveFrom" | "pPr" | "rPh" | "Fallback" => String::new(),
        "r" if is_hidden(node, hidden_styles) => String::new(),
        "t" | "text" if node.first_element_child().is_none() => node.text().unwrap_or_default().to_owned(),
        "tab" | "ptab" => "\t".to_owned(),
        "br" | "cr" => "\n".to_owned(),
        "noBreakHyphen" => "-".to_owned(),
        "p" | "cm" => inside() + "\n",
        "tc" => inside().trim_end().replace('\n', " ") + "\t",
        "tr" => inside().trim_end_matches('\t').to_owned() + "\n",
        "comment" => format!("Comment ({}): {}\n", attribute(node, "author").unwrap_or("anonymous"), inside().trim()),
        // A picture's alternative text.
        "cNvPr" if let Some(text) = attribute(node, "descr").filter(|text| !text.is_empty()) => format!("[{text}]\n"),
        // A series of a chart has a list each for its name, its categories and its values.
        "strCache" | "numCache" | "multiLvlStrCache" | "strLit" | "numLit" => {
            named(node, "v").filter_map(|value| value.text()).collect::<Vec<_>>().join(", ") + "\n"
        }
        _ => inside(),
    }
}

/// What the settings of a run or a style say of whether its text is hidden, if they say.
pub fn says_hidden(node: Node) -> Option<bool> {
    let vanish = child(child(node, "rPr")?, "vanish")?;
    Some(!matches!(attribute(vanish, "val"), Some("0" | "false" | "off")))
}

fn is_hidden(run: Node, hidden_styles: &[&str]) -> bool {
    let style = |node, settings, kind| attribute(child(child(node, settings)?, kind)?, "val");
    let paragraph = run.ancestors().find(|node| node.tag_name().name() == "p");
    let styles = [style(run, "rPr", "rStyle"), paragraph.and_then(|paragraph| style(paragraph, "pPr", "pStyle"))];
    says_hidden(run).unwrap_or_else(|| styles.iter().flatten().any(|style| hidden_styles.contains(style)))
}
