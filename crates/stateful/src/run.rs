//! A trial: starts transactions as they fall due, answers what arrives, and says what limited it.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use penstock_packet::ethernet::FCS_LEN;
use penstock_ports::PortError;
use penstock_runtime::{BATCH, Context, Time};
use penstock_traffic::{Backlog, Generator, LONGEST_POLL, Limit, MOST_HELD_UP, Parts, Timeline};

use crate::{
    Ignored, NextHop, Outcome, Scenario, Trial,
    client::{Client, Connection, Exchange, Millis, Session},
    link::Link,
    server::Server,
    trial::grace,
};

/// The most transactions that start at once. Each brings several packets after it.
const BURST: u64 = 64;
/// Transactions wait up to this many seconds for others to go with them, as each batch has a cost.
const GATHERING: f64 = 4e-6;
const RETRY: Duration = Duration::from_micros(10);

impl Scenario {
    /// Runs `trial`, or as much of it as comes before `stop`, with the clients on port 0 and the
    /// servers on port 1.
    pub fn run(
        &self,
        generator: &mut Generator,
        trial: Trial,
        stop: &AtomicBool,
    ) -> Result<Outcome, PortError> {
        self.run_sides(generator, trial, true, stop)
    }

    /// Like [`run`](Self::run), against another's server, which must answer with as many bytes as it gets.
    pub fn run_client(
        &self,
        generator: &mut Generator,
        trial: Trial,
        stop: &AtomicBool,
    ) -> Result<Outcome, PortError> {
        self.run_sides(generator, trial, false, stop)
    }

    fn run_sides(
        &self,
        generator: &mut Generator,
        trial: Trial,
        is_paired: bool,
        stop: &AtomicBool,
    ) -> Result<Outcome, PortError> {
        self.check()?;
        match self.kind.is_tcp() {
            true => Run::<Connection>::new(self, generator.lend(), trial, is_paired, stop)?.complete(),
            false => Run::<Exchange>::new(self, generator.lend(), trial, is_paired, stop)?.complete(),
        }
    }
}

struct Run<'a, S: Session> {
    scenario: &'a Scenario,
    trial: Trial,
    stop: &'a AtomicBool,
    context: &'a mut Context,
    timeline: &'a mut dyn Timeline,
    client: Client<S>,
    near: Link<'a>,
    far: Option<(Server, Link<'a>)>,
    asked: u64,
    duration: Duration,
    /// The nanoseconds for which the thread has been on its CPU. Timers run by these.
    awake: u64,
    backlog: Backlog,
    /// Whether the last batch left frames waiting for room.
    was_blocked: bool,
    lost_link: bool,
}

impl<'a, S: Session> Run<'a, S> {
    fn new(
        scenario: &'a Scenario,
        Parts { ports, context, timeline, .. }: Parts<'a>,
        trial: Trial,
        is_paired: bool,
        stop: &'a AtomicBool,
    ) -> Result<Self, PortError> {
        let (asked, duration) = trial.extent(scenario.sessions)?;
        let mut ports = ports.into_iter().enumerate();
        let mut link = |hosts| match ports.next() {
            Some((number, queues)) => Ok(Link::new(number, queues, hosts, is_paired)),
            None => Err(PortError::BadInput("the client and the server each need a port".into())),
        };
        let mut near = link(scenario.client_hosts())?;
        let mut far = is_paired.then(|| link(scenario.server_hosts())).transpose()?;
        let next_hop = match scenario.next_hop {
            NextHop::Mac(mac) => mac,
            NextHop::Ip(ip) => near.resolve(ip, far.as_mut(), context, timeline, stop)?,
        };
        Ok(Self {
            scenario,
            trial,
            stop,
            context,
            timeline,
            client: Client::new(scenario, next_hop, asked, is_paired)?,
            near,
            far: far.map(|link| (Server::new(scenario), link)),
            asked,
            duration,
            awake: 0,
            backlog: Backlog::default(),
            was_blocked: false,
            lost_link: false,
        })
    }

    fn complete(mut self) -> Result<Outcome, PortError> {
        self.offer()?;
        self.drain()?;
        self.near.finish()?;
        self.far.iter_mut().try_for_each(|(_, link)| link.finish())?;
        Ok(self.outcome())
    }

    /// Starts transactions until all have started or the time is up. Those under way come first.
    fn offer(&mut self) -> Result<(), PortError> {
        let start = self.timeline.now();
        self.context.now = start;
        let (period, mut last_call) = (1e9 / self.trial.tps, start + self.duration + grace(self.duration));
        let least = ((self.trial.tps * GATHERING) as u64).clamp(1, BURST);
        loop {
            let now = self.tick();
            let due = (((now.0 - start.0) as f64 / period) as u64 + 1).min(self.asked);
            if self.stop.load(Relaxed) {
                (self.asked, self.duration, last_call) = (due, self.duration.min(now.since(start)), now);
            }
            let arrived = self.receive();
            let waiting = due - self.client.shared.transactions.started;
            let most = if now >= last_call { BATCH as u64 } else { BURST };
            let (is_refused, has_enough) = (self.was_blocked, waiting >= least || due == self.asked);
            if !is_refused && has_enough && (arrived < BATCH || now >= last_call) {
                self.client.start(waiting.min(most), &mut self.near.outbox);
            }
            self.send()?;
            let started = self.client.shared.transactions.started;
            let cause = match is_refused {
                _ if due - started < least && (due < self.asked || started == due) => None,
                true if !self.links().all(Link::is_up) => Some(Limit::Link),
                true => Some(Limit::Device),
                // Or there are too few sessions, which says as little about the device.
                false => Some(Limit::Generator),
            };
            self.backlog.note(now, cause);
            if started == self.asked || now >= last_call {
                return Ok(());
            } else if arrived == 0 && due - started == waiting {
                let next = Time(start.0 + ((started + least - 1) as f64 * period).ceil() as u64);
                self.timeline.idle(if next > now { next.min(now + RETRY) } else { now + RETRY });
            }
        }
    }

    /// Lets the last transactions end.
    fn drain(&mut self) -> Result<(), PortError> {
        let mut end = self.context.now + self.trial.drain;
        loop {
            let now = self.tick();
            if self.stop.load(Relaxed) {
                end = end.min(now + penstock_traffic::Trial::DRAIN_WHEN_STOPPED);
            }
            let arrived = self.receive();
            self.send()?;
            let shared = &self.client.shared;
            let has_all = self.far.as_ref().is_none_or(|(server, _)| server.bare_acks >= shared.due_acks);
            if now >= end || (shared.open == 0 && has_all && arrived == 0 && !self.was_blocked) {
                return Ok(());
            } else if arrived == 0 {
                self.timeline.idle(now + RETRY);
            }
        }
    }

    fn tick(&mut self) -> Time {
        let now = self.timeline.now();
        let elapsed = now.0 - std::mem::replace(&mut self.context.now, now).0;
        // A poll of a kernel's port may be long in its own right.
        self.awake += elapsed.min(10 * LONGEST_POLL);
        self.client.shared.now = (self.awake / 1_000_000) as Millis;
        now
    }

    fn links(&self) -> impl Iterator<Item = &Link<'a>> {
        std::iter::once(&self.near).chain(self.far.iter().map(|(_, link)| link))
    }

    /// Says how many frames the fullest queue had.
    fn receive(&mut self) -> usize {
        let Self { client, context, .. } = self;
        let mut arrived = self.near.receive(
            context,
            #[inline(always)]
            |path, body, outbox, ignored| client.take(path, body, outbox, ignored),
        );
        client.watch(&mut self.near.outbox);
        if let Some((server, link)) = &mut self.far {
            arrived = arrived.max(link.receive(
                context,
                #[inline(always)]
                |path, body, outbox, ignored| {
                    if !server.listens_on(path) {
                        ignored.foreign += 1;
                    } else if client.heard(body, outbox) {
                        server.answer(path, body, outbox, ignored);
                    } else {
                        ignored.stray += 1;
                    }
                },
            ));
        }
        arrived
    }

    fn send(&mut self) -> Result<(), PortError> {
        let longest = self.scenario.size - FCS_LEN;
        self.near.flush(self.context, longest)?;
        self.far.iter_mut().try_for_each(|(_, link)| link.flush(self.context, longest))?;
        let is_blocked = self.links().any(Link::is_blocked);
        self.was_blocked = is_blocked;
        self.lost_link |= is_blocked && !self.links().all(Link::is_up);
        match self.client.shared.small_mss {
            Some(mss) => Err(PortError::BadInput(format!(
                "a request of {} bytes is over the server's MSS of {mss}; use smaller frames",
                self.scenario.payload()
            ))),
            None => Ok(()),
        }
    }

    fn outcome(&self) -> Outcome {
        let (shared, kind) = (&self.client.shared, self.scenario.kind);
        let (mut transactions, mut packets) = (shared.transactions, shared.packets);
        transactions.asked = self.asked;
        // Another's server may leave out its bare acknowledgements, and does not show that it had ours.
        let each = if self.far.is_none() && kind.is_tcp() {
            4 + 2 * u64::from(kind.rounds())
        } else {
            kind.packets()
        };
        packets.expected = self.asked * each;
        packets.sent = self.links().map(|link| link.sent).sum();
        packets.surplus += shared.retransmitted;
        if let Some((server, _)) = &self.far {
            packets.received += server.bare_acks.min(shared.due_acks);
            packets.surplus += server.bare_acks.saturating_sub(shared.due_acks + shared.extra_acks);
        }
        let sum = |count: fn(&Ignored) -> u64| self.links().map(|link| count(&link.ignored)).sum();
        let ignored = Ignored {
            stray: sum(|ignored| ignored.stray),
            damaged: sum(|ignored| ignored.damaged),
            foreign: sum(|ignored| ignored.foreign),
        };
        let seconds = self.duration.as_secs_f64();
        let outcome = Outcome { kind, seconds, transactions, packets, ignored, limited_by: None };
        Outcome { limited_by: (outcome.lost() > 0).then(|| self.limit(&outcome)), ..outcome }
    }

    /// The device is blamed only for what the generator's own delays cannot explain.
    fn limit(&self, outcome: &Outcome) -> Limit {
        let shared = &self.client.shared;
        let mishaps = shared.transactions.started - shared.transactions.completed + shared.retransmitted;
        let piled_up: u64 = self.links().map(|link| link.piled_up).sum();
        let was_late = self.backlog.lagged as f64 > MOST_HELD_UP * self.duration.as_nanos() as f64;
        match self.backlog.chief_cause() {
            _ if self.lost_link || !self.links().all(Link::is_up) => Limit::Link,
            Some(cause) if outcome.unstarted() > 0 => cause,
            _ if was_late || mishaps.max(1) <= piled_up => Limit::Generator,
            _ => Limit::Device,
        }
    }
}
