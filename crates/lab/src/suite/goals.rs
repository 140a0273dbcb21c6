//! The goals of `mlr`.

use penstock_control::config::{Mistake, Value};
use penstock_methods::mlr::Goal;
use penstock_traffic::Trial;

use super::{Flaw, Method, field::Field, values};

/// The default goals, which need no `loss_ratio`.
pub const NAMED: [(&str, Goal); 2] = [("ndr", Goal::NDR), ("pdr", Goal::PDR)];
/// What `[method.mlr]` may set for all its goals.
pub const SHARED_KEYS: &[&str] = &["exceed_ratio", "duration", "initial_duration", "duration_sum", "width"];
const MOST: usize = 100;

pub fn fields(goal: &mut Goal) -> Vec<(&'static str, Field<'_>)> {
    vec![
        ("loss_ratio", Field::Ratio(&mut goal.loss_ratio)),
        ("exceed_ratio", Field::Ratio(&mut goal.exceed_ratio)),
        ("duration", Field::Time(&mut goal.final_trial_duration)),
        ("initial_duration", Field::Time(&mut goal.initial_trial_duration)),
        ("duration_sum", Field::Time(&mut goal.duration_sum)),
        ("width", Field::Ratio(&mut goal.width)),
    ]
}

/// The goals of the `[method.mlr]` table.
pub fn read(shared: Value) -> Result<Vec<(String, Goal)>, Mistake> {
    if let Some(value) = shared.get("loss_ratio") {
        let hint = "give it to one goal, as in goals = [{ name = \"mine\", loss_ratio = 0.001 }]";
        return Err(value.mistake("goals cannot share a `loss_ratio`", hint));
    }
    let mut goals = Vec::new();
    let mut add = |name: &str, own: Value| {
        goals.push((name.to_owned(), read_one(name, own, shared)?));
        check(&goals, None).map_err(|flaw| own.mistake(flaw.message, flaw.hint))
    };
    let Some(listed) = shared.get("goals") else {
        return NAMED.iter().try_for_each(|(name, _)| add(name, shared)).map(|()| goals);
    };
    for own in listed.one_or_more() {
        if own.is_table() {
            own.allow_keys(&[&["name", "loss_ratio"], SHARED_KEYS].concat())?;
        }
        let name = if own.is_table() { own.require("name", "\"ndr\"")? } else { own };
        add(name.text("ndr")?, own)?;
    }
    check(&goals, None).map_err(|flaw| listed.mistake(flaw.message, flaw.hint)).map(|()| goals)
}

fn read_one(name: &str, own: Value, shared: Value) -> Result<Goal, Mistake> {
    let mut goal = match NAMED.iter().find(|(known, _)| *known == name) {
        Some(&(_, goal)) => goal,
        None if own.get("loss_ratio").is_some() => Goal::NDR,
        None => {
            let hint = "write { name = \"...\", loss_ratio = 0.001 }; only ndr and pdr need none";
            return Err(own.mistake(format!("goal `{name}` has no `loss_ratio`"), hint));
        }
    };
    let get = |key| own.get(key).or_else(|| shared.get(key));
    for (key, mut field) in fields(&mut goal) {
        get(key).map(|value| field.read(value)).transpose()?;
    }
    if get("initial_duration").is_none() {
        goal.initial_trial_duration = goal.initial_trial_duration.min(goal.final_trial_duration);
    }
    Ok(goal)
}

pub fn check(goals: &[(String, Goal)], time_limit: Option<f64>) -> Result<(), Flaw> {
    let refuse = |message: String, hint: &str| Err(Flaw::new("", message, hint));
    let names = Vec::from_iter(goals.iter().map(|(name, _)| name.clone()));
    if !(1..=MOST).contains(&goals.len()) {
        return refuse(format!("`mlr` has {} goals", goals.len()), &format!("list 1 to {MOST}"));
    } else if let Some(name) = values::repeated(&names) {
        return refuse(format!("two goals are named `{name}`"), "rename one");
    }
    for (name, goal) in goals {
        let is_plain = name.chars().all(|character| character.is_alphanumeric() || "-_.".contains(character));
        let shortest = goal.initial_trial_duration;
        if !is_plain || !(1..=64).contains(&name.len()) {
            return refuse(
                format!("`{name}` cannot name a goal"),
                "use 1 to 64 letters, digits and any of - _ .",
            );
        } else if name == "compute" || name.parse::<Method>().is_ok() {
            return refuse(
                format!("goal `{name}` has a method's name"),
                "rename it, to tell their results apart",
            );
        } else if let Err(reason) = goal.check() {
            return refuse(format!("goal `{name}` cannot be searched for"), &reason.to_string());
        } else if time_limit.is_some_and(|limit| !(shortest..=Trial::LONGEST.as_secs_f64()).contains(&limit))
        {
            let hint =
                format!("allow at least one trial of goal `{name}`, {shortest} s, and at most 365 days");
            return refuse("`mlr` cannot keep its `time_limit`".into(), &hint);
        }
    }
    Ok(())
}
