//! A user-space data plane, and the lab that measures it.

#![forbid(unsafe_code)]

mod change_options;
mod cli;
mod commands;
mod control_option;
mod db_option;
mod failure;
mod journeys;
mod logging;
mod output;
mod rivals;
mod signals;
mod tables;
mod trend_options;
mod watching;

pub use cli::Program;
pub(crate) use failure::Failure;
#[doc(inline)]
pub use penstock_kit::*;
