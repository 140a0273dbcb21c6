//! `--dry-run`: what a suite comes to on this machine.

use penstock_lab::{Bench, Contest};
use penstock_results::printable;
use serde_json::{Value, json};

use super::{progress::about, tables::describe};
use crate::{
    Failure,
    output::{Output, Table},
};

pub fn print(bench: &Bench, output: Output) -> Result<(), Failure> {
    let mut table = Table::new(&["workload", "devices", "methods", "time", "where"]);
    for contest in &bench.contests {
        let place = match &contest.placement {
            Ok(placed) => {
                let workers: Vec<_> = placed.workers.iter().map(usize::to_string).collect();
                format!("CPU {}, generator on {}", workers.join(","), placed.generator)
            }
            Err(reason) => format!("skipped: {reason}"),
        };
        let (devices, methods) = (printable(&contest.devices.join(",")), contest.methods().join(","));
        table.row(&[
            &describe(&contest.cell),
            &devices,
            &methods,
            &about(bench.expected_seconds(contest)),
            &place,
        ]);
    }
    let seconds = bench.contests.iter().map(|contest| bench.expected_seconds(contest)).sum();
    let plan: Vec<_> = bench.contests.iter().map(|contest| entry(bench, contest)).collect();
    super::progress::warn_of_conditions(bench);
    output.print(
        &json!({"seconds": seconds, "plan": plan}),
        format!("{table}\nAbout {} in all.", about(seconds)),
    )
}

fn entry(bench: &Bench, contest: &Contest) -> Value {
    let mut entry = json!(contest.cell);
    if let Some(fields) = entry.as_object_mut() {
        fields.remove("device");
        let more = [
            ("devices", json!(contest.devices)),
            ("methods", json!(contest.methods())),
            ("seconds", json!(bench.expected_seconds(contest))),
            ("skipped", json!(contest.placement.as_ref().err())),
        ];
        fields.extend(more.map(|(key, value)| (key.into(), value)));
    }
    entry
}
