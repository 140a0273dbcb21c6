//! Where values lie along one side of a chart, and which of them are labelled.

use crate::number::{compact, fixed, short, time};

/// Values are held within this, so that no arithmetic on them overflows.
const LARGEST: f64 = 1e30;

pub struct Axis {
    low: f64,
    high: f64,
    logarithmic: bool,
    /// Rising.
    pub ticks: Vec<(f64, String)>,
}

fn extent(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let values = values.into_iter().filter(|value| value.is_finite()).map(|value| value.clamp(0.0, LARGEST));
    values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0))
}

impl Axis {
    /// From one round number to another, in even steps.
    pub fn linear(values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extent(values);
        let high = if high < 1e-9 { 1.0 } else { high.max(low * 1.01) };
        let least_step = (high - low) / 6.0;
        let decade = 10f64.powf(least_step.log10().floor());
        let step = decade * [1.0, 2.0, 5.0].into_iter().find(|m| m * decade >= least_step).unwrap_or(10.0);
        let (first, last) = ((low / step + 1e-9).floor() as i64, (high / step - 1e-9).ceil() as i64);
        let label = |value: f64| match value {
            0.0 => "0".into(),
            _ if !(1e-4..1e11).contains(&step) => format!("{value:.1e}"),
            _ if step >= 1000.0 && first == 0 => compact(value),
            _ => fixed(value, (-step.log10() - 1e-9).ceil().max(0.0) as usize),
        };
        let ticks = (first..=last).map(|index| index as f64 * step).map(|at| (at, label(at))).collect();
        Self { low: first as f64 * step, high: last as f64 * step, logarithmic: false, ticks }
    }

    /// The same, from zero.
    pub fn from_zero(values: impl IntoIterator<Item = f64>) -> Self {
        Self::linear(values.into_iter().chain([0.0]))
    }

    /// Nanoseconds, in whole decades.
    pub fn log_time(values: impl IntoIterator<Item = f64>) -> Self {
        Self::decades(values, 1.0, time)
    }

    /// Linear, unless the values span so much that the low ones would lie flat.
    pub fn fitting(values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extent(values);
        let is_wide = low >= 1e-6 && high > low * 10.0;
        if is_wide { Self::decades([low, high], low, short) } else { Self::linear([low, high]) }
    }

    fn decades(values: impl IntoIterator<Item = f64>, least: f64, label: fn(f64) -> String) -> Self {
        let (low, high) = extent(values.into_iter().filter(|&value| value >= least));
        let first = low.max(least).log10().floor() as i32;
        let last = (high.log10().ceil() as i32).max(first + 1);
        let decades = (first..=last).step_by((last - first) as usize / 8 + 1).map(|power| 10f64.powi(power));
        let ticks = decades.map(|at| (at, label(at))).collect();
        Self { low: first.into(), high: last.into(), logarithmic: true, ticks }
    }

    /// Just these ticks, with a margin at each end.
    pub fn labelled(ticks: Vec<(f64, String)>) -> Self {
        let (low, high) = extent(ticks.iter().map(|tick| tick.0));
        let margin = if high > low { (high - low) * 0.04 } else { 1.0 };
        Self { low: low - margin, high: high + margin, logarithmic: false, ticks }
    }

    /// From 0 to 1, whatever the value.
    pub fn place(&self, value: f64) -> f64 {
        let value = if self.logarithmic { value.log10() } else { value };
        let share = (value - self.low) / (self.high - self.low);
        if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis) -> String {
        axis.ticks.into_iter().map(|tick| tick.1).collect::<Vec<_>>().join("|")
    }

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        assert_eq!(labels(Axis::from_zero([37.2])), "0|10|20|30|40");
        assert_eq!(labels(Axis::linear([0.93, 1.08])), "0.90|0.95|1.00|1.05|1.10");
        assert_eq!(labels(Axis::fitting([0.08, 3.4])), "0.01|0.1|1|10");
        assert_eq!(labels(Axis::from_zero([55_000.0])), "0|10k|20k|30k|40k|50k|60k");
        assert_eq!(labels(Axis::log_time([0.0, 450.0, 23_000.0])), "100 ns|1 µs|10 µs|100 µs");
    }

    #[test]
    fn values_are_placed_in_proportion() {
        assert_eq!(Axis::from_zero([37.2]).place(10.0), 0.25);
        assert_eq!(Axis::log_time([100.0, 10_000.0]).place(1000.0), 0.5);
    }

    #[test]
    fn any_value_gives_a_usable_axis() {
        for value in [0.0, -5.0, 1e-300, 7.0, f64::MAX, f64::INFINITY, f64::NAN] {
            for axis in [Axis::linear([value]), Axis::log_time([value])] {
                assert!((2..=9).contains(&axis.ticks.len()), "{value}");
                assert!((0.0..=1.0).contains(&axis.place(value)), "{value}");
            }
        }
    }
}
