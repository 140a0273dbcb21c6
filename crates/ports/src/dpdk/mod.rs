//! DPDK's poll-mode drivers. A device string is read in every build, and opened with the feature.

#[cfg(any(test, not(feature = "dpdk")))]
mod absent;
#[cfg(feature = "dpdk")]
mod driver;
mod spec;

#[cfg(not(feature = "dpdk"))]
pub(crate) use absent::open_all;
#[cfg(feature = "dpdk")]
pub(crate) use driver::open_all;
pub use spec::Spec;
