//! What caliper knows of its runs: the records, the figures that follow from them, and the store that keeps them.
//! Nothing here runs an agent or prints a report.

pub mod analysis;
pub mod record;
pub mod store;
