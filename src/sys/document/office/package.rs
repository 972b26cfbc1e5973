//! The parts of an Office file, and the links between them.

use std::io::{Cursor, Read};
use std::path::Path;

use roxmltree::{Document, Node};
use zip::ZipArchive;

use crate::base::host;
use crate::sys::document::Unreadable;

pub struct Package<'a>(ZipArchive<Cursor<&'a [u8]>>);

pub struct Link {
    id: String,
    pub kind: String,
    /// The name of a part.
    pub target: String,
}

fn damaged(why: impl ToString) -> Unreadable {
    Unreadable::Damaged(why.to_string())
}

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, Unreadable> {
        let why =
            if bytes.starts_with(b"PK") { "it is broken off" } else { "it is not in the format that its name says" };
        ZipArchive::new(Cursor::new(bytes)).map(Self).map_err(|_| damaged(why))
    }

    /// Office ignores the case of a part's name, and takes either kind of slash.
    fn find(&self, part: &str) -> Option<usize> {
        let is_meant = |name: &str| name.replace('\\', "/").eq_ignore_ascii_case(part);
        self.0.index_for_name(part).or_else(|| self.0.file_names().position(|name| name.is_ok_and(|it| is_meant(&it))))
    }

    pub fn read(&mut self, part: &str) -> Result<String, Unreadable> {
        let index = self.find(part).ok_or_else(|| damaged(format!("it lacks its part {part}")))?;
        let mut file = self.0.by_index(index).map_err(|cause| Unreadable::Unsupported(cause.to_string()))?;
        let mut bytes = Vec::new();
        match file.read_to_end(&mut bytes) {
            Err(cause) if cause.kind() == std::io::ErrorKind::OutOfMemory => Err(Unreadable::too_large()),
            Err(cause) => Err(cause.into()),
            Ok(_) => Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned()),
        }
    }

    /// The part of this `kind` that `part` refers to, or an empty one if there is none.
    pub fn read_linked(&mut self, part: &str, kind: &str) -> Result<String, Unreadable> {
        let link = self.links(part)?.into_iter().find(|link| link.kind == kind);
        link.map_or(Ok("<none/>".to_owned()), |link| self.read(&link.target))
    }

    /// The other parts that `part` refers to. The empty name stands for the package itself.
    pub fn links(&mut self, part: &str) -> Result<Vec<Link>, Unreadable> {
        let (folder, name) = part.rsplit_once('/').unwrap_or(("", part));
        let part_at =
            |path: &str| host::tidy(&Path::new("/").join(folder).join(path)).to_string_lossy()[1..].to_owned();
        let list = part_at(&format!("_rels/{name}.rels"));
        if self.find(&list).is_none() {
            return Ok(Vec::new());
        }
        let link = |node| {
            Some(Link {
                id: attribute(node, "Id")?.to_owned(),
                kind: attribute(node, "Type")?.rsplit('/').next()?.to_owned(),
                target: part_at(&attribute(node, "Target")?.replace('\\', "/")),
            })
        };
        let xml = self.read(&list)?;
        let tree = parse(&xml)?;
        let own = named(tree.root(), "Relationship").filter(|node| attribute(*node, "TargetMode") != Some("External"));
        Ok(own.filter_map(link).collect())
    }
}

/// The part that a slide's or a sheet's entry refers to. The entry may also have an `id` of its own, with no namespace.
pub fn target<'a>(links: &'a [Link], entry: Node) -> Result<&'a str, Unreadable> {
    let id = entry.attributes().find(|it| it.name() == "id" && it.namespace().is_some()).map(|it| it.value());
    let link = links.iter().find(|link| Some(link.id.as_str()) == id);
    link.map(|link| link.target.as_str()).ok_or_else(|| damaged("it lacks a slide or a sheet that it lists"))
}

pub fn parse(xml: &str) -> Result<Document<'_>, Unreadable> {
    Document::parse(xml).map_err(|cause| damaged(format!("its XML is not well formed: {cause}")))
}

/// The elements under `node` with this name. Namespaces are ignored, since each edition of the standard has its own.
pub fn named<'a>(node: Node<'a, 'a>, name: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    node.descendants().filter(move |node| node.tag_name().name() == name)
}

pub fn child<'a>(node: Node<'a, 'a>, name: &str) -> Option<Node<'a, 'a>> {
    node.children().find(|node| node.tag_name().name() == name)
}

pub fn attribute<'a>(node: Node<'a, 'a>, name: &str) -> Option<&'a str> {
    node.attributes().find(|attribute| attribute.name() == name).map(|attribute| attribute.value())
}
