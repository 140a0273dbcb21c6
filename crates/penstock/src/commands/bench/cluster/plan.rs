//! `--dry-run`: what a suite comes to on a cluster.

use penstock_kube::jobs::Plan;
use penstock_lab::pods::Piece;
use penstock_results::printable;
use serde_json::json;

use super::super::{progress::about, tables::describe};
use crate::{
    Failure,
    output::{Output, Table},
};

/// The cell, with the conditions that tell apart the halves of a study.
pub fn title(piece: &Piece) -> String {
    let conditions = Vec::from_iter(piece.conditions.iter().map(ToString::to_string)).join(",");
    format!("{} {conditions}", describe(&piece.cell)).trim_end().into()
}

/// The pieces of each lane. A spread's are dealt out in turn here, though they go to whichever node is free.
pub fn shares(plan: &Plan) -> Vec<Vec<usize>> {
    let step = if plan.settings.spread { plan.lanes.len() } else { 1 };
    let lanes = plan.lanes.iter().enumerate();
    lanes.map(|(at, lane)| lane.left.iter().copied().skip(at % step).step_by(step).collect()).collect()
}

/// That of the busiest node.
pub fn seconds(plan: &Plan, shares: &[Vec<usize>]) -> f64 {
    let of_lanes = plan.lanes.iter().zip(shares).map(|(lane, share)| {
        let pieces = share.iter().map(|&index| &plan.pieces[index]);
        pieces.filter(|piece| lane.cpus_for(piece).is_ok()).map(|piece| piece.seconds).sum()
    });
    of_lanes.fold(0.0, f64::max)
}

pub fn print(plan: &Plan, output: Output) -> Result<(), Failure> {
    let mut table = Table::new(&["node", "workload", "devices", "methods", "time", "pods"]);
    let (shares, mut entries) = (shares(plan), Vec::new());
    for (lane, piece) in plan
        .lanes
        .iter()
        .zip(&shares)
        .flat_map(|(lane, share)| share.iter().map(move |&index| (lane, &plan.pieces[index])))
    {
        let mut methods = Vec::from_iter(piece.blanks.iter().map(|blank| blank.method.as_str()));
        methods.dedup();
        let (cpus, generator) = (lane.cpus_for(piece), lane.generator_of(piece));
        let seconds = if cpus.is_ok() { piece.seconds } else { 0.0 };
        let beside = (!piece.tenants.is_empty()).then(|| format!(", {} beside it", piece.tenants.len()));
        let afar = generator.map(|node| format!(", generator on {node}"));
        let pods = match &cpus {
            Ok(cpus) => format!("one with cpu={cpus}{}", String::from_iter(beside.into_iter().chain(afar))),
            Err(why) => format!("skipped: {why}"),
        };
        let devices = printable(&piece.devices.join(","));
        table.row(&[&lane.node(), &title(piece), &devices, &methods.join(","), &about(seconds), &pods]);
        let jobs = if cpus.is_ok() { 1 + piece.tenants.len() + usize::from(generator.is_some()) } else { 0 };
        let mut entry = json!({
            "node": lane.node(), "generator_node": generator, "devices": piece.devices, "methods": methods,
            "conditions": piece.conditions, "seconds": seconds, "jobs": jobs, "skipped": cpus.err(),
        });
        for (key, value) in json!(piece.cell).as_object().into_iter().flatten().filter(|it| it.0 != "device")
        {
            entry[key] = value.clone();
        }
        entries.push(entry);
    }
    let seconds = seconds(plan, &shares);
    let text = format!("{table}\nAbout {} in all, and the time that pods take to start.", about(seconds));
    output.print(&json!({"seconds": seconds, "plan": entries}), text)
}
