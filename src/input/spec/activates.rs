//! A task's `activates`.

use crate::base::diagnostic::{Located, Problems};
use crate::base::yaml::Node;

/// Which skills should load.
#[derive(Clone, Debug)]
pub struct Activates {
    pub must: Vec<Located<String>>,
    /// The skills that must not load; any others may. `None` means that only those in `must` may load.
    pub never: Option<Vec<Located<String>>>,
}

impl Activates {
    pub(super) fn read(node: &Node, problems: &mut Problems) -> Option<Self> {
        if !node.is_map() {
            return Some(Self { must: node.texts("`activates`", problems)?, never: None });
        }
        let fields = node.fields("`activates`", &["must", "never"], problems)?;
        let [must, never] = ["must", "never"].map(|key| fields.texts(key, problems));
        let is_unread = |key, names: &Option<_>| fields.get(key).is_some() && names.is_none();
        if is_unread("must", &must) || is_unread("never", &never) {
            return None;
        }
        let (must, never) = (must.unwrap_or_default(), never.unwrap_or_default());
        if must.is_empty() && never.is_empty() {
            problems
                .error(&node.place, "`activates` names no skill under `must` or `never`, and so checks nothing")
                .hint("`activates: []` means that no skill should load");
        }
        for name in never.iter().filter(|name| must.iter().any(|wanted| wanted.value == name.value)) {
            problems.error(&name.place, format!("`{}` is under both `must` and `never`", name.value));
        }
        Some(Self { must, never: Some(never) })
    }

    pub fn names(&self) -> impl Iterator<Item = &Located<String>> {
        self.must.iter().chain(self.never.iter().flatten())
    }
}
