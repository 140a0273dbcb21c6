//! Progress on standard error: a line for each workload, and on a terminal a bar below it.

use std::io::{self, IsTerminal, Write};

use penstock_lab::Workload;

const BAR_WIDTH: usize = 20;

/// Dropping it clears the bar.
pub struct Progress {
    trials: usize,
    has_bar: bool,
}

impl Progress {
    pub fn start(workload: &dyn Workload, trials: u32) -> Self {
        tracing::info!("{}: {}", workload.name(), workload.summary());
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        let mut progress = Self { trials: trials as usize, has_bar: io::stderr().is_terminal() && !is_dumb };
        progress.draw("  warming up");
        progress
    }

    pub fn show(&mut self, done: u32) {
        let (trial, trials) = (done as usize + 1, self.trials);
        self.draw(&format!(
            "  [{:BAR_WIDTH$}] trial {trial} of {trials}",
            "#".repeat(trial * BAR_WIDTH / trials)
        ));
    }

    /// Leaves the cursor at the start of the line, so that a log line takes the bar's place.
    fn draw(&mut self, text: &str) {
        self.has_bar = self.has_bar && write!(io::stderr(), "\x1b[K{text}\r").is_ok();
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.draw("");
    }
}
