//! One constant load for one duration, and what came of it.

/// Seconds' worth of packets that a generator may leave unsent, since it stops by the clock.
const UNSENT_ALLOWANCE: f64 = 10e-6;
/// Packets that a generator may send beyond twice those due, since it may work in whole batches.
const BATCH_ALLOWANCE: f64 = 1024.0;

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
    /// The mean one-way latency of those received, if the generator times them.
    pub latency_ns: Option<u64>,
}

impl Counts {
    /// Counts without a latency.
    pub fn new(sent: u64, lost: i64) -> Self {
        Self { sent, lost, latency_ns: None }
    }

    pub(crate) fn received(&self) -> i128 {
        i128::from(self.sent) - i128::from(self.lost)
    }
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

impl Loads {
    /// Refuses limits that no search can work within. They may be equal.
    pub fn check(&self) -> Result<(), Error> {
        let Self { min, max } = *self;
        if !(min > 0.0 && min.is_finite() && max.is_finite()) {
            return Err(Error::BadSettings(format!(
                "loads must be finite and above zero, not {min} to {max} packets a second"
            )));
        }
        if min > max {
            return Err(Error::BadSettings(format!(
                "the minimum load ({min} packets a second) must not exceed the maximum ({max})"
            )));
        }
        Ok(())
    }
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
        if counts.received() < 0 {
            return Err(Error::Measurer(format!(
                "a trial lost {} of the {} packets sent",
                counts.lost, counts.sent
            )));
        }
        if counts.sent as f64 > 2.0 * load * duration + BATCH_ALLOWANCE {
            return Err(Error::Measurer(format!(
                "a trial cannot have sent {} packets, since its load and duration come to {:.0}",
                counts.sent,
                load * duration
            )));
        }
        Ok(Self { load, duration, counts })
    }

    /// The packets that were due and not sent, beyond what a generator is allowed.
    pub fn unsent(&self) -> f64 {
        self.intended() - self.counts.sent as f64
    }

    fn intended(&self) -> f64 {
        // At low loads the allowance is under one packet, and nobody can send a fraction of one.
        let whole = (self.load * self.duration).floor();
        let due = ((self.duration - UNSENT_ALLOWANCE) * self.load).ceil().min(whole);
        // A trial that sent nothing has shown nothing, so it must not pass.
        due.max(self.counts.sent as f64).clamp(1.0, f64::MAX)
    }

    /// The share of the intended packets that were lost, left unsent or in surplus, from 0 to 1.
    pub fn loss_ratio(&self) -> f64 {
        ((self.counts.lost.unsigned_abs() as f64 + self.unsent()) / self.intended()).min(1.0)
    }

    /// The load less its lost share, in packets a second.
    pub fn forwarding_rate(&self) -> f64 {
        self.load * (1.0 - self.loss_ratio())
    }
}
