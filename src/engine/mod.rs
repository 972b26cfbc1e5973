//! Turns specs into graded attempts: it plans the arms, decides which paid call starts when, holds each attempt and
//! grades it. Nothing here reads flags or prints.

pub mod ask;
pub mod attempt;
pub mod grade;
pub mod plan;
pub mod schedule;
pub mod simulated_user;
