//! What `trace` and `capture` share: the choice of packets, and following a stream until Ctrl-C.

use std::{sync::mpsc, thread, time::Duration};

use penstock_packet::Filter;

use crate::{Failure, signals};

/// Packets that were seen just before a signal are still on their way.
const LINGER: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Choice {
    /// Which packets, in tcpdump's syntax, such as `udp port 53` [default: all]
    filter: Vec<String>,
    /// Only at this port; may be repeated [default: all]
    #[arg(long, value_name = "PORT")]
    port: Vec<String>,
}

impl Choice {
    /// The filter and the ports, as the API takes them. A bad filter needs no data plane to be told.
    pub fn spelled(&self) -> Result<[Option<String>; 2], Failure> {
        self.filter.join(" ").parse::<Filter>().map_err(Failure::input)?;
        Ok([(&self.filter, " "), (&self.port, ",")]
            .map(|(words, gap)| (!words.is_empty()).then(|| words.join(gap))))
    }
}

/// The items of `next`, until it ends or a signal comes. Says on standard error that it is `doing` so.
pub fn follow<T: Send + 'static>(
    doing: &str,
    mut next: impl FnMut() -> Result<Option<T>, Failure> + Send + 'static,
) -> Result<impl Iterator<Item = Result<T, Failure>>, Failure> {
    let (sender, receiver) = mpsc::sync_channel(4);
    let stopper = sender.clone();
    signals::on_leave(move || {
        thread::sleep(LINGER);
        let _ = stopper.send(None);
    })?;
    let relay = move || {
        loop {
            let item = next().transpose();
            let is_last = !matches!(item, Some(Ok(_)));
            if sender.send(item).is_err() || is_last {
                break;
            }
        }
    };
    thread::Builder::new()
        .spawn(relay)
        .map_err(|error| Failure::work(format!("cannot start a thread: {error}")))?;
    tracing::info!("{doing}; stop with Ctrl-C");
    Ok(receiver.into_iter().map_while(|item| item))
}
