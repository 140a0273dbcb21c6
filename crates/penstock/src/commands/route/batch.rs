//! Sends lines of changes in batches, none of which waits for a line that has not come.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::PathBuf,
};

use penstock_control::client;

use super::Routes;
use crate::Failure;

/// A batch is what one read gives.
const MOST_READ_BYTES: usize = 256 << 10;
const MOST_LINE_BYTES: usize = 16 << 10;

pub fn run(routes: &Routes, file: Option<PathBuf>) -> Result<(), Failure> {
    let file = file.unwrap_or("-".into());
    let name = file.display().to_string();
    let unreadable = |error| Failure::input(format!("{name}: cannot read it: {error}"));
    let input: Box<dyn Read> =
        if name == "-" { Box::new(io::stdin()) } else { Box::new(File::open(&file).map_err(unreadable)?) };
    let mut input = BufReader::with_capacity(MOST_READ_BYTES, input);

    // It may be long before the first line comes, so a wrong socket or VRF is found now.
    routes.change(&[])?;
    let mut batch = Batch { routes, name: &name, changes: Vec::new(), lines: Vec::new(), made: 0 };
    let mut line = Vec::new();
    for number in 1.. {
        if !input.buffer().contains(&b'\n') {
            batch.send()?;
        }
        line.clear();
        let mut bounded = input.by_ref().take(MOST_LINE_BYTES as u64 + 1);
        if bounded.read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
            break;
        } else if line.len() > MOST_LINE_BYTES {
            batch.send()?;
            batch.tell();
            return Err(Failure::input(format!(
                "{name}:{number}: the line is longer than {} KiB",
                MOST_LINE_BYTES >> 10
            )));
        }
        batch.add(number, &String::from_utf8_lossy(&line));
    }
    batch.tell();
    Ok(())
}

struct Batch<'a> {
    routes: &'a Routes,
    name: &'a str,
    changes: Vec<String>,
    /// The line of each.
    lines: Vec<u64>,
    made: usize,
}

impl Batch<'_> {
    fn add(&mut self, number: u64, line: &str) {
        let change = line.split('#').next().unwrap_or_default().trim_start_matches('\u{feff}').trim();
        if !change.is_empty() {
            // As in a file for `ip -batch`.
            self.changes.push(change.strip_prefix("route ").unwrap_or(change).into());
            self.lines.push(number);
        }
    }

    /// If one change is refused, those before it are sent again. So where batches begin makes no
    /// difference to what is done.
    fn send(&mut self) -> Result<(), Failure> {
        let mut outcome = Ok(());
        while !self.changes.is_empty() {
            match self.routes.change(&self.changes) {
                Ok(()) => self.made += self.changes.drain(..).count(),
                Err(mut error) => {
                    let index = self.place(&mut error);
                    self.changes.truncate(index.unwrap_or(0));
                    outcome = Err(error.into());
                }
            }
        }
        self.lines.clear();
        outcome.inspect_err(|_| self.tell())
    }

    /// Gives `error` the file and line of the change that it is about, and says which that is.
    fn place(&self, error: &mut client::Error) -> Option<usize> {
        let client::Error::Refused(refusal) = error else { return None };
        let index = (refusal.line? as usize).checked_sub(1).filter(|&index| index < self.changes.len())?;
        (refusal.file, refusal.line) = (Some(self.name.into()), self.lines[index].try_into().ok());
        Some(index)
    }

    fn tell(&self) {
        tracing::info!("made {} change{}", self.made, if self.made == 1 { "" } else { "s" });
    }
}
