//! Benchmark results as values, and the store that keeps them.
//!
//! These types are the stored format and the JSON that scripts read. A field may be added with a
//! default, but never renamed or removed.

#![forbid(unsafe_code)]

mod bound;
mod condition;
mod details;
mod row;
mod run;
mod speed_up;
mod spreadsheet;
mod store;
mod text;
mod trial;

pub use bound::Bound;
pub use condition::Condition;
pub use details::{
    Blocked, Burst, Latency, LatencyPoint, LossPoint, Score, ServiceRate, StageCost, WhiteBox, WorkerCost,
};
pub use row::{Cell, Cpus, Limit, Ratio, Row};
pub use run::{Finding, Heading, Measurement, Run};
pub use speed_up::SpeedUp;
pub use spreadsheet::{rows_as_csv, trials_as_csv};
pub use store::{Alert, Batch, History, Reading, RunSummary, Store, StoreError, Unit, check_label};
pub use text::{printable, printable_json};
pub use trial::Trial;
