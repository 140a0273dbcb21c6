//! Each stream's rates, second by second. A thread of its own prints them, as a terminal may block.

use std::{
    io::{self, IsTerminal, Write},
    sync::mpsc::{self, Receiver, SyncSender},
    thread::{self, JoinHandle},
    time::Duration,
};

use penstock_streams::{Progress, Stream, StreamCounts, Tracking};
use ratatui::crossterm::terminal;

use crate::{Failure, output::Table};

pub struct View {
    sender: Option<SyncSender<Progress>>,
    thread: Option<JoinHandle<()>>,
}

/// A stream's name, and whether its frames are known when they come back.
type Label = (String, bool);

impl View {
    pub fn start(streams: &[Stream]) -> Result<Self, Failure> {
        let label = |stream: &Stream| (stream.name.clone(), stream.content.tracking() != Tracking::None);
        let (labels, (sender, receiver)) =
            (Vec::from_iter(streams.iter().map(label)), mpsc::sync_channel(16));
        let thread = thread::Builder::new().name("live".into()).spawn(move || print(&labels, &receiver));
        let thread = thread.map_err(|error| Failure::work(format!("cannot start the live view: {error}")))?;
        Ok(Self { sender: Some(sender), thread: Some(thread) })
    }

    /// A view that has fallen behind misses this one.
    pub fn show(&self, progress: Progress) {
        self.sender.as_ref().inspect(|sender| drop(sender.try_send(progress)));
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.sender = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn print(labels: &[Label], receiver: &Receiver<Progress>) {
    let mut before = (Duration::ZERO, vec![StreamCounts::default(); labels.len()]);
    // A terminal shows each table in the place of the last.
    let mut back = String::new();
    for progress in receiver {
        let text =
            format!("after {:.0} s\n{}\n", progress.0.as_secs_f64(), table(labels, &before, &progress));
        let _ = write!(io::stderr().lock(), "{back}{text}");
        let lines = text.lines().count();
        let fits = io::stderr().is_terminal() && terminal::size().is_ok_and(|(_, rows)| lines < rows.into());
        back = if fits { format!("\x1b[{lines}A\x1b[J") } else { String::new() };
        before = progress;
    }
}

fn table(labels: &[Label], before: &Progress, now: &Progress) -> Table {
    let mut table =
        Table::new(&["stream", "tx Mpps", "tx Gbit/s", "rx Mpps", "sent", "not back", "mean ns", "max ns"]);
    let seconds = (now.0 - before.0).as_secs_f64();
    let rate = |now: u64, before: u64, unit: f64| {
        format!("{:.6}", now.saturating_sub(before) as f64 / seconds / unit)
    };
    for (((name, is_tracked), before), now) in labels.iter().zip(&before.1).zip(&now.1) {
        let known = |figure: String| if *is_tracked { figure } else { "-".into() };
        let [mean, max] =
            [1, 2].map(|index| now.latency.map_or("-".into(), |latency| latency[index].to_string()));
        table.row(&[
            name,
            &rate(now.sent, before.sent, 1e6),
            &rate(now.sent_bytes, before.sent_bytes, 1e9 / 8.0),
            &known(rate(now.received, before.received, 1e6)),
            &now.sent,
            &known((now.sent - now.received).to_string()),
            &mean,
            &max,
        ]);
    }
    table
}
