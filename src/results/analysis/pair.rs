//! Two experiments, paired spec by spec.

use indexmap::{IndexMap, IndexSet};

use super::compare::differences::Aspect;
use super::engines::EngineChange;
use super::experiment::{self, ExperimentResults};
use super::group::{Group, is_of_spec};
use super::warnings::Warning;
use crate::base::{Error, Result, text};

pub struct ExperimentPair<'a> {
    pub a: &'a ExperimentResults<'a>,
    pub b: &'a ExperimentResults<'a>,
    /// There is one for each engine of B.
    pub changes: Vec<EngineChange<'a>>,
    /// The names of the specs that only A has, and of those that only B has.
    pub only_in: [IndexSet<String>; 2],
}

impl<'a> ExperimentPair<'a> {
    /// Each engine of `b` is set against the same engine of `a` or, if `a` lacks it, against its first.
    pub fn of(a: &'a ExperimentResults<'a>, b: &'a ExperimentResults<'a>, margin: Option<f64>) -> Result<Self> {
        let mut pairs = Vec::new();
        for newer in &b.groups {
            let (meta, mut olds) = (&newer.base.meta, Vec::from_iter(&a.groups));
            // The project may have been moved or rearranged, so the name is enough unless it has a namesake.
            let is_unique =
                |all: &[Group]| all.iter().all(|it| it.base.meta.spec != meta.spec || is_of_spec(&it.base.meta, meta));
            olds.retain(|old| old.base.meta.spec == meta.spec);
            let is_one_spec = olds.windows(2).all(|it| is_of_spec(&it[0].base.meta, &it[1].base.meta));
            olds.retain(|old| (is_one_spec && is_unique(&b.groups)) || is_of_spec(&old.base.meta, meta));
            let same = olds.iter().find(|old| old.base.meta.requested_engine() == meta.requested_engine());
            pairs.extend(same.or(olds.first()).map(|older| [*older, newer]));
        }
        let only_in = [(a, 0), (b, 1)].map(|(results, side): (_, usize)| {
            let is_paired =
                |group: &&Group| pairs.iter().any(|pair| is_of_spec(&pair[side].base.meta, &group.base.meta));
            let unpaired = results.groups.iter().filter(|group| !is_paired(group));
            unpaired.map(|group| experiment::spec_name(&group.base.meta, results.runs)).collect::<IndexSet<_>>()
        });
        if pairs.is_empty() {
            let [a, b] = only_in.map(|names| text::excerpt(&text::list(names), 200));
            return Err(Error::input("the two have no spec in common that was run with its skill as it stands")
                .hint(format!("A has {a}, and B has {b}")));
        }
        Ok(Self { a, b, changes: EngineChange::all(&pairs, margin, 0)?, only_in })
    }

    /// What differs besides the engines, and then each experiment's own warnings.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut alike = IndexMap::new();
        for between in self.changes.iter().flat_map(EngineChange::comparisons) {
            let is_news = |aspect| !matches!(aspect, Aspect::Engine | Aspect::SkillText);
            for warning in between.notices.differences.iter().filter(|it| is_news(it.aspect)).map(|it| it.warning()) {
                let (_, specs) = alike.entry(warning.text.clone()).or_insert((warning, Vec::new()));
                specs.push(experiment::spec_name(&between.b.meta, self.b.runs));
            }
        }
        let mut warnings: Vec<_> = alike.into_values().map(|(warning, specs)| warning.about(specs)).collect();
        for (side, results) in [("A", self.a), ("B", self.b)] {
            if results.runs.iter().any(|run| run.meta.completion.interrupted) {
                let text = format!("{side} was interrupted, and lacks some of its attempts");
                warnings.push(Warning { text, remedy: "Finish it with --resume." });
            }
            let own = results.warnings.iter();
            warnings.extend(own.map(|it| Warning { text: format!("in {side}, {}", it.text), remedy: it.remedy }));
        }
        warnings
    }
}
