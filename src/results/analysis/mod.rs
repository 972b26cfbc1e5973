//! Arithmetic over records, with no I/O: scores, comparisons, gates and curves. Every figure that a
//! report shows is computed here.

pub mod activation;
pub mod audit;
pub mod compare;
pub mod confirm;
pub mod conversations;
pub mod curve;
pub mod engines;
pub mod experiment;
pub mod gate;
pub mod group;
pub mod items;
pub mod pair;
pub mod review;
pub mod rounds;
pub mod scores;
pub mod sections;
pub mod selection;
pub mod stats;
pub mod sure;
pub mod tuning;
pub mod warnings;
