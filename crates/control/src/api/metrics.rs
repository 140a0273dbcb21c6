//! The counters in Prometheus's text format. Clearing the counters does not reset these.

use std::fmt::{Display, Write};

use axum::{
    extract::State,
    http::{Method, header::CONTENT_TYPE},
    response::IntoResponse,
};
use penstock_dataplane::{Handle, PortStats, StageStats, Stats};

use super::Endpoint;

pub(super) fn endpoints() -> Vec<Endpoint> {
    let summary = "The counters since the start, for Prometheus";
    vec![Endpoint::new(Method::GET, "/metrics", summary, read).gives_media("text/plain").public()]
}

async fn read(State(handle): State<Handle>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], write(&handle.totals()))
}

fn write(stats: &Stats) -> String {
    let mut page = Page::default();
    page.family("build_info", "The version of penstock", [(label("version", env!("CARGO_PKG_VERSION")), 1)]);

    let mut of_ports = |name, help, read: fn(&PortStats) -> u64| {
        page.family(name, help, stats.ports.iter().map(|(name, port)| (label("port", name), read(port))));
    };
    of_ports("port_up", "Whether the port has a link", |port| port.up.into());
    of_ports("port_rx_packets_total", "Packets received", |port| port.rx_packets);
    of_ports("port_rx_bytes_total", "Bytes received, without the FCS", |port| port.rx_bytes);
    of_ports("port_tx_packets_total", "Packets sent", |port| port.tx_packets);
    of_ports("port_tx_bytes_total", "Bytes sent, without the FCS", |port| port.tx_bytes);

    let drops = stats.drops.iter().map(|(reason, count)| (label("reason", reason), count));
    page.family("dropped_packets_total", "Packets dropped", drops);
    page.family("created_packets_total", "Packets that it made", [(String::new(), stats.created)]);
    page.family(
        "consumed_packets_total",
        "Packets that ended here as they should",
        [(String::new(), stats.consumed)],
    );
    page.family(
        "held_packets",
        "Packets that are waiting, as for a neighbour",
        [(String::new(), stats.held)],
    );

    let mut of_stages = |name, help, read: &dyn Fn(&StageStats) -> f64| {
        let samples = stats.workers.iter().flat_map(|worker| {
            let labels =
                |stage: &StageStats| format!("cpu=\"{}\",{}", worker.cpu, label("stage", &stage.name));
            worker.stages.iter().map(move |stage| (labels(stage), read(stage)))
        });
        page.family(name, help, samples);
    };
    of_stages("stage_packets_total", "Packets that a worker's stage handled", &|stage| stage.packets as f64);
    of_stages("stage_batches_total", "Batches that a worker's stage handled", &|stage| stage.batches as f64);
    of_stages("stage_seconds_total", "Time that a worker spent in a stage", &|stage| {
        stage.cycles as f64 / stats.cycles_per_second
    });
    page.0
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, impl Display)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP penstock_{name} {help}.\n# TYPE penstock_{name} {kind}");
        for (labels, value) in samples {
            let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
            let _ = writeln!(self.0, "penstock_{name}{labels} {value}");
        }
    }
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
