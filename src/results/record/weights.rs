//! How much each item of a task counts.

use super::{Run, TaskRecord};

impl TaskRecord {
    pub fn weight_of_check(&self, index: usize) -> f64 {
        self.weights.as_ref().and_then(|weights| weights.checks.get(index)).map_or(1.0, |weight| *weight)
    }

    pub fn weight_of_expectation(&self, index: usize) -> f64 {
        self.weights.as_ref().and_then(|weights| weights.expect.get(index)).map_or(1.0, |weight| *weight)
    }

    /// Whether it has an expectation that an attempt must meet.
    pub fn needs_a_verdict(&self) -> bool {
        (0..self.expect_items.len()).any(|index| self.weight_of_expectation(index) > 0.0)
    }
}

impl Run {
    /// Whether a share of the weights would differ from a share of the items.
    pub fn has_uneven_weights(&self) -> bool {
        let all = self.tasks.iter().flat_map(|task| &task.weights);
        all.flat_map(|weights| weights.checks.iter().chain(&weights.expect)).any(|weight| ![0.0, 1.0].contains(weight))
    }
}
