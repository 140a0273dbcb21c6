//! What several workers bring over one.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::{Bound, Cell, Row, Run};

/// A rate over that of the same device, work and method with one worker.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct SpeedUp {
    pub value: f64,
    /// The widest interval that the two rates' own bounds allow, if both have them.
    pub lower: Option<f64>,
    pub upper: Option<f64>,
    /// `value` for each worker, which is ideally 1.
    pub efficiency: f64,
    /// How both stand to the device's own, as something else may have limited either rate.
    pub bound: Bound,
}

impl Cell {
    /// The cell that this one's speed-up is over, if it has several workers.
    pub fn with_one_worker(&self) -> Option<Self> {
        (self.workers > 1).then(|| Self { workers: 1, smt: false, ..self.clone() })
    }
}

impl SpeedUp {
    fn of(row: &Row, one: &Row) -> Option<Self> {
        let over = |above: Option<f64>, below: Option<f64>| Some(above? / below?).filter(|it| it.is_finite());
        let value = over(row.mpps, one.mpps)?;
        let least = one.mpps_lower.filter(|&mpps| mpps > 0.0);
        let (lower, upper) = over(row.mpps_lower, one.mpps_upper).zip(over(row.mpps_upper, least)).unzip();
        let bound = Bound::of(row.limited_by).over(Bound::of(one.limited_by));
        Some(Self { value, lower, upper, efficiency: value / f64::from(row.cell.workers), bound })
    }
}

impl Run {
    /// Gives each row its speed-up, if the run has the rate with one worker.
    pub fn with_speed_ups(mut self) -> Self {
        let index: HashMap<_, _> = self.rows().map(|row| ((&row.cell, &row.method), row)).collect();
        let of = |row: &Row| SpeedUp::of(row, index.get(&(&row.cell.with_one_worker()?, &row.method))?);
        let found: Vec<_> = self.rows().map(of).collect();
        let rows = self.measurements.iter_mut().flat_map(|measurement| &mut measurement.results);
        rows.zip(found).for_each(|(row, speed_up)| row.speed_up = speed_up);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Limit, Measurement};

    fn rate(workers: u32, mpps: f64) -> Row {
        Row {
            cell: Cell { workers, cabling: Some("memif".into()), ..Cell::default() },
            mpps: Some(mpps),
            mpps_lower: Some(mpps - 2.0),
            mpps_upper: Some(mpps + 2.0),
            limited_by: Some(Limit::Device),
            ..Row::default()
        }
    }

    /// That of `row`, which was measured before `other`.
    fn speed_up(row: Row, other: Row) -> Option<SpeedUp> {
        let measurements = vec![Measurement { results: vec![row, other], ..Measurement::default() }];
        Run { measurements, ..Run::default() }.with_speed_ups().rows().next()?.speed_up
    }

    #[test]
    fn it_is_the_rate_over_one_workers() {
        let (lower, upper) = (Some(28.0 / 12.0), Some(4.0));
        let wanted = Some(SpeedUp { value: 3.0, lower, upper, efficiency: 0.75, bound: Bound::Exact });
        let mut paired = rate(4, 30.0);
        paired.cell.smt = true;
        assert_eq!([rate(4, 30.0), paired].map(|row| speed_up(row, rate(1, 10.0))), [wanted; 2]);
        assert_eq!(speed_up(rate(2, 3.0), rate(1, 1.0)).map(|it| (it.value, it.lower)), Some((3.0, None)));
    }

    #[test]
    fn a_rate_that_was_not_the_devices_makes_it_a_bound() {
        use Limit::*;
        for (several, one, wanted) in [
            (Generator, Device, Bound::Lower),
            (Device, Generator, Bound::Upper),
            (Link, Generator, Bound::Neither),
        ] {
            let limited = |limit, row| Row { limited_by: Some(limit), ..row };
            let found = speed_up(limited(several, rate(2, 20.0)), limited(one, rate(1, 10.0)));
            assert_eq!(found.unwrap().bound, wanted);
        }
    }

    #[test]
    fn there_is_none_without_a_like_rate_of_one_worker() {
        let changes: [fn(&mut Row); 6] = [
            |one| one.cell.workers = 2,
            |one| one.cell.cabling = Some("veth-xdp".into()),
            |one| one.cell.device = "vpp".into(),
            |one| one.method = "ndr".into(),
            |one| one.mpps = None,
            |one| one.mpps = Some(0.0),
        ];
        for change in changes {
            let mut one = rate(1, 10.0);
            change(&mut one);
            assert_eq!(speed_up(rate(4, 30.0), one), None);
        }
        assert_eq!(speed_up(rate(1, 10.0), rate(4, 30.0)), None);
    }
}
