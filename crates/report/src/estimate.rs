//! A figure together with what is known of its truth.

pub use penstock_results::Bound;
use penstock_results::{Limit, Row};

use crate::number::{figure, mean, significant};

/// What follows a figure that has caveats.
pub const DAGGER: &str = "†";

/// The dagger, if `row` has caveats.
pub fn dagger(row: &Row) -> &'static str {
    if row.caveats.is_empty() { "" } else { DAGGER }
}

/// Whether it is a search that passed at the highest load that the links carry.
pub fn reaches_line_rate(row: &Row) -> bool {
    let is_open_ended = row.mpps.is_some() && row.mpps_upper.is_none();
    row.regular.is_some() && row.limited_by == Some(Limit::Link) && is_open_ended
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub value: f64,
    pub interval: Option<(f64, f64)>,
    pub bound: Bound,
    /// Whether any row that it rests on has some.
    pub has_caveats: bool,
}

impl Estimate {
    /// `None` unless `value` is a number.
    pub fn new(value: f64, bound: Bound) -> Option<Self> {
        value.is_finite().then_some(Self { value, interval: None, bound, has_caveats: false })
    }

    pub fn exact(value: f64) -> Option<Self> {
        Self::new(value, Bound::Exact)
    }

    /// A row's throughput in Mpps.
    pub fn mpps(row: &Row) -> Option<Self> {
        Some(
            Self::new(row.mpps?, Bound::of(row.limited_by))?
                .resting_on(row)
                .within(row.mpps_lower, row.mpps_upper),
        )
    }

    /// What a row's clients got done, in its own unit.
    pub fn service(row: &Row) -> Option<Self> {
        let rate = row.service_rate?;
        Some(Self::new(rate.value, Bound::of(row.limited_by))?.resting_on(row).within(rate.lower, rate.upper))
    }

    /// A row's throughput in Gbit/s.
    pub fn gbps(row: &Row) -> Option<Self> {
        let mpps = Self::mpps(row)?;
        let gbps = Self::new(row.gbps?, mpps.bound)?.resting_on(row);
        let in_bits = |end: Option<f64>| Some(end? / mpps.value * gbps.value);
        Some(gbps.within(in_bits(row.mpps_lower), in_bits(row.mpps_upper)))
    }

    /// Of those of `all` that bound anything, with their count.
    pub fn geometric_mean(all: impl IntoIterator<Item = Self>) -> Option<(Self, usize)> {
        let all: Vec<_> = all.into_iter().filter(|each| each.bound != Bound::Neither).collect();
        let bound = all.iter().fold(Bound::Exact, |bound, each| bound.times(each.bound));
        let mean = Self::new(mean(all.iter().map(|each| each.value.ln()))?.exp(), bound)?;
        Some((Self { has_caveats: all.iter().any(|each| each.has_caveats), ..mean }, all.len()))
    }

    /// Takes on the caveats of `row`.
    pub fn resting_on(self, row: &Row) -> Self {
        Self { has_caveats: self.has_caveats || !row.caveats.is_empty(), ..self }
    }

    pub fn within(self, lower: Option<f64>, upper: Option<f64>) -> Self {
        let interval = lower.zip(upper).filter(|(lower, upper)| lower.is_finite() && upper.is_finite());
        Self { interval, ..self }
    }

    /// The quotient, with the widest interval that the two intervals allow.
    pub fn over(self, other: Self) -> Option<Self> {
        let quotient = Self::new(self.value / other.value, self.bound.over(other.bound))?;
        let ends = self.interval.zip(other.interval).filter(|(_, below)| below.0 > 0.0);
        let (lower, upper) = ends.map(|(above, below)| (above.0 / below.1, above.1 / below.0)).unzip();
        Some(Self { has_caveats: self.has_caveats || other.has_caveats, ..quotient.within(lower, upper) })
    }

    fn dagger(self) -> &'static str {
        if self.has_caveats { DAGGER } else { "" }
    }

    /// Such as `≥ 37.2`.
    pub fn text(self) -> String {
        format!("{}{}{}", self.bound.sign(), figure(self.value), self.dagger())
    }

    /// Such as `36.9–37.5`, or nothing.
    pub fn range(self) -> String {
        self.interval.map(|(lower, upper)| format!("{}–{}", figure(lower), figure(upper))).unwrap_or_default()
    }

    /// Such as `2.3× (2.1–2.4)`.
    pub fn multiple(self) -> String {
        // Near 1, a tenth would hide the whole difference.
        let digits = if (1.0..2.0).contains(&self.value) || self.value >= 10.0 { 3 } else { 2 };
        let write = |value: f64| significant(value, if value < 1.0 { 2 } else { digits });
        let interval = self.interval.map(|(lower, upper)| format!(" ({}–{})", write(lower), write(upper)));
        format!(
            "{}{}×{}{}",
            self.bound.sign(),
            write(self.value),
            self.dagger(),
            interval.unwrap_or_default()
        )
    }

    /// The value and the ends of the interval.
    pub fn extent(self) -> [f64; 3] {
        let (lower, upper) = self.interval.unwrap_or((self.value, self.value));
        [self.value, lower, upper]
    }
}
