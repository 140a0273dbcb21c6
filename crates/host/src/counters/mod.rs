//! The processor's own counts of what a busy thread did.

mod figures;

pub use figures::{Bandwidth, CoreFigures, TopDown};
