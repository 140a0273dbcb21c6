//! Rings, pools and tables, beside plain models of each.

mod pools;
mod rings;
mod tables;
