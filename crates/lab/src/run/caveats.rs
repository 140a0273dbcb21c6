//! What may keep a row's figures from being the device's best, or from repeating.

use penstock_host::counters::CpuTime;
use penstock_methods::statistics::Spread;
use penstock_results::{Condition, Limit, Row, Trial};

use super::{Sharing, session::Session};

/// A worker that waits for its CPU for this share of its time is no longer measured alone.
const MUCH_WAITING: f64 = 0.1;
/// A trial should carry this many times what the rings hold, or they hide an overload.
const LEAST_RINGFULS: f64 = 10.0;
/// The last third of the trials may be this much faster than the first.
const MOST_RISE: f64 = 1.5;

/// Watches one method on one device.
pub(super) struct Watch {
    threads: Vec<u32>,
    before: CpuTime,
}

impl Watch {
    pub fn start(session: &Session) -> Self {
        let threads = session.threads.concat();
        Self { before: CpuTime::of(&threads), threads }
    }

    pub fn caveats(&self, session: &Session, row: &Row) -> Vec<String> {
        let (rig, is_disturbed) = (session.crew.first(), session.condition == Some(Condition::SharedNoisy));
        // A study's threads also ran in the other conditions, and in one they are meant to wait.
        let waiting = match session.condition {
            Some(_) => row.core_share.filter(|_| !is_disturbed).map_or(0.0, |share| 1.0 - share),
            None => CpuTime::of(&self.threads).share_waiting_since(self.before),
        };
        let on_cpus = match session.placement.sharing {
            _ if session.crew.cpus.oversubscribed => {
                Some("Oversubscribed: several data planes took turns on one CPU.")
            }
            Sharing::Cpu => Some("The generator shared a CPU with a worker."),
            Sharing::Core => Some("The generator shared a core with a worker."),
            Sharing::Nothing => {
                (waiting > MUCH_WAITING).then_some("Other work took over a tenth of a worker's CPU.")
            }
        };
        let of_trials = [
            is_too_brief(row, &session.trials, rig.in_flight())
                .then_some("The trials were so short that the rings held much of their frames."),
            (is_rising(&session.trials) && !is_disturbed)
                .then_some("The rate rose by half during the trials, so it may not have settled."),
            (rig.loaded.case.traffic.is_sealed() && session.trials.iter().any(|trial| trial.load.is_some()))
                .then_some("Encrypted frames can only be counted, so a duplicate could have hidden a loss."),
            (session.condition.is_some() && has_lagged(row))
                .then_some("The generator was behind for over 1% of the time, so the p99 may be its own."),
            (!session.crew.is_proven()).then_some(
                "It never passed every flow without loss, though the generator's slow reading may be the cause.",
            ),
        ];
        let seen = [on_cpus].into_iter().chain(of_trials).flatten().map(String::from);
        session.crew.handicaps(session.condition).into_iter().chain(seen).collect()
    }
}

fn is_too_brief(row: &Row, trials: &[Trial], in_flight: u64) -> bool {
    let longest = trials.iter().map(|trial| trial.duration).fold(0.0, f64::max);
    let frames = row.mpps.filter(|_| row.limited_by != Some(Limit::Link)).map(|mpps| mpps * 1e6 * longest);
    frames.is_some_and(|frames| frames < LEAST_RINGFULS * in_flight as f64)
}

/// A study's tables have no column for it.
fn has_lagged(row: &Row) -> bool {
    row.latency.iter().flat_map(|latency| &latency.points).any(|point| point.generator_lag > 0.01)
}

fn is_rising(trials: &[Trial]) -> bool {
    let floods: Vec<_> = trials.iter().filter(|trial| trial.load.is_none()).map(Trial::mpps).collect();
    let third = floods.len() / 3;
    let means = Spread::of(&floods[..third]).zip(Spread::of(&floods[floods.len() - third..]));
    third > 1 && means.is_some_and(|(first, last)| last.mean > MOST_RISE * first.mean)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floods(duration: f64, counts: &[u64]) -> Vec<Trial> {
        counts.iter().map(|&received| Trial { duration, received, ..Trial::default() }).collect()
    }

    #[test]
    fn a_climb_is_noticed_but_not_noise() {
        assert!(is_rising(&floods(1.0, &[30, 41, 43, 62, 80, 78, 75, 69])));
        assert!(
            !is_rising(&floods(1.0, &[70, 41, 80, 30, 80, 78, 45, 69]))
                && !is_rising(&floods(1.0, &[1, 5, 9]))
        );
    }

    #[test]
    fn a_trial_must_outlast_the_rings_unless_the_link_is_the_limit() {
        let row = |limit| Row { mpps: Some(30.0), limited_by: Some(limit), ..Row::default() };
        let verdict = |limit, duration| is_too_brief(&row(limit), &floods(duration, &[1]), 4608);
        assert_eq!(
            [verdict(Limit::Device, 1e-3), verdict(Limit::Device, 1e-2), verdict(Limit::Link, 1e-3)],
            [true, false, false]
        );
    }
}
