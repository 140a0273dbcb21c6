//! A trial: joins a client, and perhaps a server, to their ports.

mod pacing;
mod verdict;

use std::{sync::atomic::AtomicBool, time::Duration};

use penstock_packet::ethernet::FCS_LEN;
use penstock_ports::PortError;
use penstock_runtime::Context;
use penstock_traffic::{Backlog, Generator, Parts, Timeline};

use crate::{
    NextHop, Outcome, Scenario, Trial,
    client::{Client, Connection, Exchange, Session},
    link::Link,
    server::Server,
};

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
    /// What the kernel had dropped before the trial, for want of a reader.
    earlier_overruns: u64,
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
            earlier_overruns: verdict::overruns(context),
            context,
            timeline,
            client: Client::new(scenario, next_hop, asked, is_paired)?,
            near,
            far: far.map(|link| (Server::new(scenario, scenario.mss()), link)),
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
                    if !server.listens_to(path, body) {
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
}
