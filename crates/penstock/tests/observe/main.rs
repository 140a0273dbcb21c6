//! `trace`, `capture` and `top`, against a running data plane.

mod capture;
#[path = "../common/mod.rs"]
mod common;
mod load;
mod rig;
mod top;
mod trace;
