//! A figure together with what is known of its truth.

use penstock_results::{Limit, Row};

use crate::number::{figure, significant};

/// How a figure stands to the device's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Bound {
    #[default]
    Exact,
    Lower,
    Upper,
    /// The quotient of two lower bounds, which bounds nothing.
    Neither,
}

impl Bound {
    /// That of a rate with this limit.
    pub fn of(limit: Option<Limit>) -> Self {
        match limit {
            Some(Limit::Generator | Limit::Link) => Self::Lower,
            Some(Limit::Device) | None => Self::Exact,
        }
    }

    /// That of the reciprocal.
    pub fn inverse(self) -> Self {
        match self {
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
            other => other,
        }
    }

    /// That of a product.
    pub fn times(self, other: Self) -> Self {
        match (self, other) {
            (Self::Exact, bound) | (bound, Self::Exact) => bound,
            _ if self == other => self,
            _ => Self::Neither,
        }
    }

    /// What is written before the figure.
    pub fn sign(self) -> &'static str {
        match self {
            Self::Exact => "",
            Self::Lower => "≥ ",
            Self::Upper => "≤ ",
            Self::Neither => "? ",
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub value: f64,
    pub interval: Option<(f64, f64)>,
    pub bound: Bound,
}

impl Estimate {
    /// `None` unless `value` is a number.
    pub fn new(value: f64, bound: Bound) -> Option<Self> {
        value.is_finite().then_some(Self { value, interval: None, bound })
    }

    pub fn exact(value: f64) -> Option<Self> {
        Self::new(value, Bound::Exact)
    }

    /// A row's throughput in Mpps.
    pub fn mpps(row: &Row) -> Option<Self> {
        Some(Self::new(row.mpps?, Bound::of(row.limited_by))?.within(row.mpps_lower, row.mpps_upper))
    }

    /// A row's throughput in Gbit/s.
    pub fn gbps(row: &Row) -> Option<Self> {
        let mpps = Self::mpps(row)?;
        let gbps = Self::new(row.gbps?, mpps.bound)?;
        let in_bits = |end: Option<f64>| Some(end? / mpps.value * gbps.value);
        Some(gbps.within(in_bits(row.mpps_lower), in_bits(row.mpps_upper)))
    }

    pub fn within(self, lower: Option<f64>, upper: Option<f64>) -> Self {
        let interval = lower.zip(upper).filter(|(lower, upper)| lower.is_finite() && upper.is_finite());
        Self { interval, ..self }
    }

    /// The quotient, with the widest interval that the two intervals allow.
    pub fn over(self, other: Self) -> Option<Self> {
        let quotient = Self::new(self.value / other.value, self.bound.times(other.bound.inverse()))?;
        let ends = self.interval.zip(other.interval).filter(|(_, below)| below.0 > 0.0);
        let (lower, upper) = ends.map(|(above, below)| (above.0 / below.1, above.1 / below.0)).unzip();
        Some(quotient.within(lower, upper))
    }

    /// Such as `≥ 37.2`.
    pub fn text(self) -> String {
        format!("{}{}", self.bound.sign(), figure(self.value))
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
        format!("{}{}×{}", self.bound.sign(), write(self.value), interval.unwrap_or_default())
    }

    /// The value and the ends of the interval.
    pub fn extent(self) -> [f64; 3] {
        let (lower, upper) = self.interval.unwrap_or((self.value, self.value));
        [self.value, lower, upper]
    }
}
