//! Tables of prefixes, MAC addresses and flow rules with batch look-ups, and the flow hash.
//!
//! Readers take no lock. What a writer replaces is reused only after they have passed a quiet
//! point, through [`penstock_runtime::publish`].

pub mod classifier;
pub mod exact;
pub mod flows;
mod kernels;
pub mod mac;
pub mod prefix;
pub mod rss;
pub mod rules;

use std::sync::atomic::AtomicU64;

/// One cache line of a table.
#[derive(bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([AtomicU64; 8]);
