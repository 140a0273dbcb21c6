//! One constant load for one duration, and what came of it.

/// Offers `load` packets a second for `duration` seconds, and counts what happens.
pub trait Measurer {
    /// Runs one trial. An error is the reason that the search cannot go on.
    fn measure(&mut self, load: f64, duration: f64) -> Result<Counts, String>;
}

impl<F: FnMut(f64, f64) -> Result<Counts, String>> Measurer for F {
    fn measure(&mut self, load: f64, duration: f64) -> Result<Counts, String> {
        self(load, duration)
    }
}

/// What a generator counted, over all directions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts {
    /// Packets sent.
    pub sent: u64,
    /// Packets sent less packets received, which duplicates can make negative.
    pub lost: i64,
}

/// Why a search has no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The settings cannot work. The text says what would.
    #[error("{0}")]
    BadSettings(String),
    /// A trial failed, or gave impossible counts.
    #[error("{0}")]
    Measurer(String),
}

/// The loads that a search may try, in packets a second.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Loads {
    pub min: f64,
    pub max: f64,
}

/// A finished trial.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Trial {
    pub load: f64,
    pub duration: f64,
    pub counts: Counts,
}

impl Trial {
    /// Runs a trial, and refuses counts that cannot be true.
    pub fn run(measurer: &mut dyn Measurer, load: f64, duration: f64) -> Result<Self, Error> {
        let counts = measurer.measure(load, duration).map_err(Error::Measurer)?;
        if i128::from(counts.lost) > i128::from(counts.sent) {
            return Err(Error::Measurer(format!(
                "a trial lost {} of the {} packets sent",
                counts.lost, counts.sent
            )));
        }
        Ok(Self { load, duration, counts })
    }
}
