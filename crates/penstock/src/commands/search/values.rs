//! Reads the values of options.

use std::time::Duration;

use penstock_control::config::parse_duration;
use penstock_methods::mlr::Goal;
use penstock_traffic::Trial;

const GOAL_HINT: &str = "write ndr, pdr, or KEY=VALUE,... with the keys \
                         loss_ratio, exceed_ratio, duration, initial_duration, duration_sum and width";

pub fn command(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("give a shell command") } else { Ok(text.into()) }
}

pub fn time(text: &str) -> Result<Duration, &'static str> {
    let time = parse_duration(text).filter(|time| !time.is_zero() && *time <= Trial::LONGEST);
    time.ok_or("write a time such as 500ms or 20s, above zero and at most 365 days")
}

pub fn seconds(text: &str) -> Result<f64, &'static str> {
    time(text).map(|time| time.as_secs_f64())
}

pub fn ratio(text: &str) -> Result<f64, &'static str> {
    let (digits, whole) = text.strip_suffix('%').map_or((text, 1.0), |digits| (digits, 100.0));
    let ratio = digits.parse::<f64>().ok().map(|number| number / whole);
    ratio
        .filter(|ratio| (0.0..1.0).contains(ratio))
        .ok_or("write a ratio such as 0.005 or 0.5%, from 0 to below 1")
}

/// Settings that are left out are NDR's, or PDR's after `pdr`.
pub fn goal(text: &str) -> Result<Goal, String> {
    let (mut goal, mut initial) = (Goal::NDR, None);
    for (index, part) in text.split(',').map(str::trim).enumerate() {
        let named = |hint| format!("{part}: {hint}");
        match part.split_once('=') {
            None if index == 0 && part.eq_ignore_ascii_case("ndr") => {}
            None if index == 0 && part.eq_ignore_ascii_case("pdr") => goal = Goal::PDR,
            Some(("loss_ratio", value)) => goal.loss_ratio = ratio(value).map_err(named)?,
            Some(("exceed_ratio", value)) => goal.exceed_ratio = ratio(value).map_err(named)?,
            Some(("width", value)) => goal.width = ratio(value).map_err(named)?,
            Some(("duration", value)) => goal.final_trial_duration = seconds(value).map_err(named)?,
            Some(("initial_duration", value)) => initial = Some(seconds(value).map_err(named)?),
            Some(("duration_sum", value)) => goal.duration_sum = seconds(value).map_err(named)?,
            _ => return Err(GOAL_HINT.into()),
        }
    }
    goal.initial_trial_duration =
        initial.unwrap_or(goal.initial_trial_duration.min(goal.final_trial_duration));
    goal.check().map(|()| goal).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_sets_its_own_part_of_a_goal() {
        let text =
            "loss_ratio=1%,exceed_ratio=0.25,width=0.02,duration=1m,initial_duration=2s,duration_sum=2m";
        let wanted = Goal {
            loss_ratio: 0.01,
            exceed_ratio: 0.25,
            width: 0.02,
            final_trial_duration: 60.0,
            initial_trial_duration: 2.0,
            duration_sum: 120.0,
        };
        assert_eq!(goal(text), Ok(wanted));
    }

    #[test]
    fn short_trials_shorten_the_initial_ones() {
        let wanted = Goal { final_trial_duration: 0.1, initial_trial_duration: 0.1, ..Goal::PDR };
        assert_eq!(goal("pdr,duration=100ms"), Ok(wanted));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in
            ["", "width=1%,pdr", "loss=0", "loss_ratio=nan", "width=0", "duration=1", "initial_duration=2s"]
        {
            assert!(goal(text).is_err(), "{text}");
        }
    }
}
