//! Tables of prefixes, flows and rules.
//!
//! Each has a `look_up` for a batch, which overlaps the cache misses of its items and so is several
//! times as quick as asking one at a time.

mod flows;
mod prefixes;
mod rules;

pub use flows::FlowTable;
pub use prefixes::{Address, PrefixReader, PrefixTable};
pub use rules::RuleTable;
