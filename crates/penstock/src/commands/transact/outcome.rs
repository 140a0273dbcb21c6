//! The result of a trial, or of a lone server, as JSON and for people.

use std::fmt::{self, Display};

use penstock_stateful::{Ignored, Outcome, Packets, Scenario, Served, Transactions};
use penstock_traffic::Limit;
use serde::Serialize;

use crate::output::Table;

#[derive(Serialize)]
pub struct Tried {
    #[serde(flatten)]
    outcome: Outcome,
    sessions: u32,
    frame_size: usize,
    intended: u64,
    lost: u64,
}

impl Tried {
    pub fn new(&Scenario { sessions, size, .. }: &Scenario, outcome: Outcome) -> Self {
        Self { outcome, sessions, frame_size: size, intended: outcome.intended(), lost: outcome.lost() }
    }
}

impl Display for Tried {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { outcome, sessions, frame_size, intended, lost } = self;
        let Outcome { kind, seconds, transactions, packets, ignored, limited_by } = *outcome;
        let Transactions { asked, started, established, completed, reset } = transactions;
        let Packets { expected, sent, received, surplus } = packets;
        write!(out, "{seconds:.3} s of {kind} over {sessions} sessions")?;
        if kind.rounds() > 0 {
            write!(out, ", with data in frames of size {frame_size}, FCS included")?;
        }
        let steps = [
            ("asked", asked),
            ("started", started),
            ("established", established),
            ("completed", completed),
            ("reset", reset),
        ];
        writeln!(out, "\n\n{}", rates("transactions", &steps, seconds))?;
        let steps = [("expected", expected), ("sent", sent), ("received", received), ("surplus", surplus)];
        writeln!(out, "{}", rates("packets", &steps, seconds))?;
        mention(ignored, out)?;
        let counted = if kind.is_cps() { "transactions" } else { "packets" };
        writeln!(out, "Lost {lost} of {intended} {counted}.")?;
        out.write_str(match limited_by {
            Some(Limit::Device) if received == 0 => "Nothing got through. Check --next-hop, --ip and --mac.",
            Some(Limit::Device) => "Limited by the device, or by what lies behind it.",
            Some(Limit::Generator) => {
                "Limited by the generator: it fell behind, so the loss may be its own and not the device's.\n\
                 Give it a core of its own with taskset, the links a larger ring=, or the trial more --sessions."
            }
            Some(Limit::Link) => "Limited by a link that went down.",
            None => "",
        })
    }
}

pub struct Answered(pub Served);

impl Display for Answered {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Served { seconds, opened, requests, closed, reset, sent, ignored } = self.0;
        let steps = [
            ("opened", opened),
            ("requests", requests),
            ("closed", closed),
            ("reset", reset),
            ("sent", sent),
        ];
        writeln!(out, "{seconds:.3} s as a server\n\n{}", rates("packets", &steps, seconds))?;
        mention(ignored, out)
    }
}

fn rates(of: &str, counts: &[(&str, u64)], seconds: f64) -> Table {
    let mut table = Table::new(&["", of, "a second"]);
    for (name, count) in counts {
        table.row(&[name, count, &format!("{:.1}", *count as f64 / seconds.max(1e-9))]);
    }
    table
}

fn mention(ignored: Ignored, out: &mut fmt::Formatter) -> fmt::Result {
    if ignored == Ignored::default() {
        return Ok(());
    }
    let Ignored { stray, damaged, foreign } = ignored;
    writeln!(out, "Ignored {stray} stray, {damaged} damaged and {foreign} foreign frames.")
}
