//! A data plane's counters, for people.

use std::collections::BTreeMap;

use penstock_dataplane::Stats;

use crate::output::Table;

pub fn ports(stats: &Stats) -> String {
    let mut table = Table::new(&["port", "link", "rx packets", "rx bytes", "tx packets", "tx bytes"]);
    for (name, port) in &stats.ports {
        let link = if port.up { "up" } else { "down" };
        table.row(&[name, &link, &port.rx_packets, &port.rx_bytes, &port.tx_packets, &port.tx_bytes]);
    }
    table.to_string()
}

/// The commonest reason comes first.
pub fn drops(stats: &Stats) -> String {
    if stats.drops.is_empty() {
        return "No packet was dropped.\n".into();
    }
    let mut drops: Vec<_> = stats.drops.iter().collect();
    drops.sort_by_key(|&(_, packets)| std::cmp::Reverse(packets));
    let mut table = Table::new(&["drop", "packets"]);
    drops.into_iter().for_each(|(reason, packets)| table.row(&[reason, packets]));
    table.to_string()
}

/// Empty if no plugin has a counter.
pub fn of_plugins(plugins: &BTreeMap<String, BTreeMap<String, u64>>) -> String {
    let mut table = Table::new(&["plugin", "counter", "count"]);
    for (plugin, counts) in plugins {
        counts.iter().for_each(|(name, count)| table.row(&[plugin, name, count]));
    }
    if plugins.values().all(BTreeMap::is_empty) { String::new() } else { table.to_string() }
}

pub fn ratio(total: u64, count: u64) -> String {
    if count == 0 { "-".into() } else { format!("{:.1}", total as f64 / count as f64) }
}

pub fn stages(stats: &Stats) -> String {
    let mut table = Table::new(&["cpu", "stage", "packets", "packets/batch", "cycles/packet"]);
    for worker in &stats.workers {
        for stage in &worker.stages {
            let (batch, cost) = (ratio(stage.packets, stage.batches), ratio(stage.cycles, stage.packets));
            table.row(&[&worker.cpu, &stage.name, &stage.packets, &batch, &cost]);
        }
    }
    table.to_string()
}
