//! SIGHUP, as a request to apply the file again.

use std::{
    io,
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver},
    thread,
};

use penstock_control::{
    attachments::{self, records::Records},
    change::{self, Report, Turn},
    config::Source,
};
use penstock_dataplane::Handle;

use super::systemd;
use crate::{Failure, signals};

/// Those that come during the start or during a reload lead to one more reload.
pub struct Hangups(Receiver<()>);

impl Hangups {
    pub fn watch() -> Result<Self, Failure> {
        let (sender, receiver) = mpsc::sync_channel(1);
        signals::on_hangup(move || _ = sender.try_send(()))?;
        Ok(Self(receiver))
    }

    /// Its thread keeps to the CPUs of the calling one.
    pub fn reload_from(self, path: PathBuf, handle: Handle, records: Option<Records>) -> io::Result<()> {
        let serve = move || self.0.iter().for_each(|()| reload_and_tell(&path, &handle, records.as_ref()));
        thread::Builder::new().name("reload".into()).spawn(serve).map(drop)
    }
}

fn reload_and_tell(path: &Path, handle: &Handle, records: Option<&Records>) {
    systemd::reloading();
    let turn = Turn::wait();
    match reload(&turn, path, handle) {
        Ok(report) => {
            report.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            attachments::retry(handle, records);
            tracing::info!("reloaded {}: {}", path.display(), report.summary());
            systemd::ready("");
        }
        Err(reason) => {
            let message = format!("cannot reload, so going on as before: {reason}");
            tracing::error!("{message}");
            systemd::ready(&message);
        }
    }
}

fn reload(turn: &Turn, path: &Path, handle: &Handle) -> Result<Report, String> {
    // A pipe has been read to its end, and opening it again could wait for ever.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(format!("{} is not a regular file\n  hint: use `penstock apply`", path.display()));
    }
    let source = Source::read(path).map_err(|mistake| mistake.to_string())?;
    change::apply(turn, handle, source, false).map_err(|refusal| refusal.to_string())
}
