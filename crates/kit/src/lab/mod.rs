//! The lab's generator and search methods, for a network function's own tests.
//!
//! ```
//! # use penstock_kit as penstock;
//! use penstock::lab::{Generator, Traffic};
//! use std::time::Duration;
//!
//! // Here its two ports are joined to each other. A function under test would connect to both.
//! # let socket = format!("@penstock-doc-lab-{}", std::process::id());
//! let devices = [format!("memif:{socket},role=server"), format!("memif:{socket},role=client")];
//! let mut generator = Generator::open(devices, &Traffic::new().size("imix").flows(100))?;
//! generator.wait_for_links(Duration::from_secs(30))?;
//!
//! let report = generator.trial(10_000.0, Duration::from_millis(50))?;
//! assert_eq!((report.sent + report.unsent, report.lost), (500, 0));
//! # Ok::<(), penstock::Error>(())
//! ```

mod generator;
mod search;

pub use generator::{Generator, Latency, Report, Traffic};
pub use search::{Counts, Search, Throughput};
