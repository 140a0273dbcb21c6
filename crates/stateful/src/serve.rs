//! The server side alone.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use penstock_packet::ethernet::FCS_LEN;
use penstock_ports::PortError;
use penstock_traffic::{Generator, Parts};

use crate::{Scenario, Served, link::Link, server::Server};

impl Scenario {
    /// Runs only the server side, on port 0, for `duration` or until `stop`. It answers both TCP and UDP,
    /// in frames of at most the scenario's `size`.
    pub fn serve(
        &self,
        generator: &mut Generator,
        duration: Option<Duration>,
        stop: &AtomicBool,
    ) -> Result<Served, PortError> {
        self.check_servers()?;
        let Parts { ports, context, timeline, .. } = generator.lend();
        let queues = ports.into_iter().next().ok_or(PortError::BadInput("the server needs a port".into()))?;
        let (mut link, mut server) =
            (Link::new(0, queues, self.server_hosts(), false), Server::new(self, self.segment_room()));
        let start = timeline.now();
        let end = start + duration.unwrap_or(Duration::MAX);
        context.now = start;
        while context.now < end && !stop.load(Relaxed) {
            let count =
                link.receive(context, |path, body, outbox, ignored| match server.listens_to(path, body) {
                    true => server.answer(path, body, outbox, ignored),
                    false => ignored.foreign += 1,
                });
            link.flush(context, self.size - FCS_LEN)?;
            if count == 0 {
                timeline.idle(end);
            }
            context.now = timeline.now();
        }
        link.finish()?;
        let seconds = context.now.min(end).since(start).as_secs_f64();
        Ok(Served { seconds, sent: link.sent, ignored: link.ignored, ..server.served })
    }
}
