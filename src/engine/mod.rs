//! Turns specs into graded attempts: it plans the arms, decides which paid call starts when, holds each attempt and
//! grades it. Nothing here knows which command asked.

pub mod ask;
pub mod attempt;
pub mod grade;
pub mod plan;
pub mod schedule;
pub mod simulated_user;
