//! The text of a Word, Excel or PowerPoint file. Each is a zip of XML parts that refer to each other.

mod cell_names;
mod markup;
mod package;
mod workbook;

use super::Unreadable;
use package::{Package, attribute, named};

/// How a file starts that is locked with a password, or is in a format from before 2007.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0";

/// The kinds of part whose text belongs to the part that refers to them.
const ATTACHED: [&str; 9] =
    ["header", "footer", "footnotes", "endnotes", "comments", "drawing", "chart", "diagramData", "notesSlide"];

pub fn read(bytes: &[u8]) -> Result<String, Unreadable> {
    if bytes.starts_with(COMPOUND_FILE) {
        return Err(Unreadable::Unsupported("it is locked, or in a format from before 2007".to_owned()));
    }
    let package = &mut Package::open(bytes)?;
    let main = package.links("")?.into_iter().find(|link| link.kind == "officeDocument");
    let main = main.ok_or_else(|| Unreadable::Damaged("it has no main part".to_owned()))?.target;
    let xml = package.read(&main)?;
    let tree = package::parse(&xml)?;
    match tree.root_element().tag_name().name() {
        "workbook" => workbook::read(package, &main, tree.root()),
        "presentation" => {
            let (links, mut slides) = (package.links(&main)?, Vec::new());
            for slide in named(tree.root(), "sldId") {
                slides.push(text_of_part(package, package::target(&links, slide)?, &[])?);
            }
            Ok(slides.join("\n---\n\n"))
        }
        "document" => {
            let xml = package.read_linked(&main, "styles")?;
            let styles = package::parse(&xml)?;
            let hidden = named(styles.root(), "style").filter(|style| markup::says_hidden(*style) == Some(true));
            let hidden: Vec<_> = hidden.filter_map(|style| attribute(style, "styleId")).collect();
            Ok(markup::text(tree.root(), &hidden) + &text_attached_to(package, &main, &hidden)?)
        }
        _ => Err(Unreadable::Damaged("it is not in the format that its name says".to_owned())),
    }
}

fn text_of_part(package: &mut Package, part: &str, hidden_styles: &[&str]) -> Result<String, Unreadable> {
    let own = markup::text(package::parse(&package.read(part)?)?.root(), hidden_styles);
    Ok(own + &text_attached_to(package, part, hidden_styles)?)
}

fn text_attached_to(package: &mut Package, part: &str, hidden_styles: &[&str]) -> Result<String, Unreadable> {
    let (links, mut text) = (package.links(part)?, String::new());
    for kind in ATTACHED {
        for link in links.iter().filter(|link| link.kind == kind) {
            text += if kind == "notesSlide" { "[Notes]\n" } else { "" };
            text += &text_of_part(package, &link.target, hidden_styles)?;
        }
    }
    Ok(text)
}
