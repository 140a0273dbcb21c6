//! Prefix and MAC address tables with batch look-ups.
//!
//! Readers take no lock. What a writer replaces is reused only after they have passed a quiet
//! point, through [`penstock_runtime::publish`].

mod kernels;
pub mod mac;
pub mod prefix;

use std::sync::atomic::AtomicU64;

/// One cache line of a table.
#[derive(bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([AtomicU64; 8]);
