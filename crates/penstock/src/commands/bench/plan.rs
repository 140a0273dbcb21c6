//! `--dry-run`: what a suite comes to on this machine.

use penstock_lab::{Bench, Contest};
use penstock_results::{Run, printable};
use serde_json::{Value, json};

use super::{
    progress::{about, left_of, warn_of_conditions},
    tables::describe,
};
use crate::{
    Failure,
    output::{Output, Table},
};

/// Lists all of `bench`, or what an `interrupted` run of it lacks.
pub fn print(bench: &Bench, interrupted: Option<&Run>, output: Output) -> Result<(), Failure> {
    let mut table = Table::new(&["workload", "devices", "methods", "time", "where"]);
    let (mut plan, mut in_all) = (Vec::new(), 0.0);
    for contest in &bench.contests {
        let (methods, seconds) = left_of(bench, contest, interrupted);
        if !methods.is_empty() {
            let devices = printable(&contest.devices.join(","));
            table.row(&[
                &describe(&contest.cell),
                &devices,
                &methods.join(","),
                &about(seconds),
                &place(contest),
            ]);
            plan.push(entry(contest, &methods, seconds));
            in_all += seconds;
        }
    }
    warn_of_conditions(bench);
    output
        .print(&json!({"seconds": in_all, "plan": plan}), format!("{table}\nAbout {} in all.", about(in_all)))
}

fn place(contest: &Contest) -> String {
    let list = |cpus: &[usize]| Vec::from_iter(cpus.iter().map(usize::to_string)).join(",");
    match &contest.placement {
        Ok(_) if contest.work.as_ref().is_some_and(|work| work.topology.is_some()) => "on its nodes".into(),
        Ok(placed) => {
            let rest = [("others", placed.others.clone()), ("generator", placed.generators())];
            let rest = rest.iter().filter(|(_, cpus)| !cpus.is_empty());
            let rest = String::from_iter(rest.map(|(who, cpus)| format!(", {who} on {}", list(cpus))));
            let shared = if placed.is_oversubscribed { ", oversubscribed" } else { "" };
            format!("CPU {}{rest}{shared}", list(&placed.workers))
        }
        Err(reason) => format!("skipped: {reason}"),
    }
}

fn entry(contest: &Contest, methods: &[&str], seconds: f64) -> Value {
    let mut entry = json!(contest.cell);
    if let Some(fields) = entry.as_object_mut() {
        fields.remove("device");
        let more = [
            ("devices", json!(contest.devices)),
            ("methods", json!(methods)),
            ("seconds", json!(seconds)),
            ("skipped", json!(contest.placement.as_ref().err())),
        ];
        if !contest.conditions.is_empty() {
            fields.insert("conditions".into(), json!(contest.conditions));
        }
        fields.extend(more.map(|(key, value)| (key.into(), value)));
    }
    entry
}
