/// What repeated trials gave for one figure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    /// The arithmetic mean.
    pub mean: f64,
    /// The sample standard deviation, which one trial does not have.
    pub stdev: Option<f64>,
}

impl Spread {
    pub(crate) fn of(values: impl Iterator<Item = f64> + Clone) -> Self {
        let count = values.clone().count() as f64;
        let mean = values.clone().sum::<f64>() / count;
        let squares: f64 = values.map(|value| (value - mean).powi(2)).sum();
        Self { mean, stdev: (count > 1.0).then(|| (squares / (count - 1.0)).sqrt()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_trial_has_no_deviation() {
        assert_eq!(Spread::of([8.0, 10.0, 12.0].into_iter()), Spread { mean: 10.0, stdev: Some(2.0) });
        assert_eq!(Spread::of([8.0].into_iter()), Spread { mean: 8.0, stdev: None });
    }
}
