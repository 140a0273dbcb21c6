//! The server's state, which one request at a time may use.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use penstock_ports::PortError;
use serde_json::{Value, json};

use crate::{Allowance, Refusal, config::Config, node::Node, test_bed::TestBed};

/// What the server was started with.
pub struct Settings {
    /// The devices that clients may open.
    pub allowed: Vec<Allowance>,
    /// Whether they may also open any memif device.
    pub allows_memif: bool,
    /// A worker runs on each, as far as there are queues.
    pub cpus: Vec<usize>,
    /// Flows with no end are stopped when no request has come for this long.
    pub idle_limit: Duration,
}

/// A traffic generator that takes its orders through the API.
pub struct Service {
    settings: Settings,
    state: Mutex<State>,
}

struct State {
    /// None until there are ports.
    bed: Option<TestBed>,
    /// As it was set.
    config: Value,
    asked_at: Instant,
    /// For the next answer that can carry them.
    warnings: Vec<String>,
    failure: Option<PortError>,
}

impl Service {
    /// How often [`tick`](Self::tick) is to be called. Rates are over one to two such periods.
    pub const TICK: Duration = Duration::from_millis(500);

    /// One with no configuration.
    pub fn new(settings: Settings) -> Self {
        let state = State {
            bed: None,
            config: json!({}),
            asked_at: Instant::now(),
            warnings: Vec::new(),
            failure: None,
        };
        Self { settings, state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Samples the counters, and stops what a vanished client has left running.
    pub fn tick(&self) {
        let State { bed: Some(bed), asked_at, warnings, failure, .. } = &mut *self.state() else { return };
        bed.sample();
        if let Err(error) = bed.engine.check() {
            failure.get_or_insert_with(|| {
                tracing::warn!("{error}");
                error
            });
        }
        let limit = self.settings.idle_limit;
        for name in if asked_at.elapsed() > limit { bed.stop_all() } else { Vec::new() } {
            let limit = humantime::format_duration(limit);
            warnings
                .push(format!("flow {name:?} was stopped, as no request came for {limit} (--idle-limit)"));
            warnings.last().inspect(|warning| tracing::warn!("{warning}"));
        }
    }

    /// Stops all flows, and closes the ports.
    pub fn close(&self) -> Result<(), PortError> {
        self.state().bed.take().map_or(Ok(()), |bed| bed.clear().1.finish_files())
    }

    fn asked<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state();
        let answer = work(&mut state);
        state.asked_at = Instant::now();
        answer
    }

    pub(crate) fn config(&self) -> Value {
        self.asked(|state| state.config.clone())
    }

    pub(crate) fn set_config(&self, request: &Value) -> Result<Value, Refusal> {
        let mut warnings = Vec::new();
        let config = Config::read(&Node::root(request), &self.settings, &mut warnings);
        self.asked(|state| {
            state.replace(config?, &self.settings.cpus)?;
            (state.config, state.failure) = (request.clone(), None);
            state.warnings.append(&mut warnings);
            Ok(state.acknowledgement())
        })
    }

    pub(crate) fn set_state(&self, request: &Value) -> Result<Value, Refusal> {
        self.asked(|state| state.bed()?.set_state(&Node::root(request)).map(|()| state.acknowledgement()))
    }

    /// A port's failure is the answer once, as the counters alone would pass it off as a flow's end.
    pub(crate) fn metrics(&self, request: &Value) -> Result<Value, Refusal> {
        self.asked(|state| {
            let metrics = state.bed()?.metrics(&Node::root(request))?;
            let latest = state.bed()?.engine.check();
            Ok(state.failure.take().map_or(latest, Err).map(|()| metrics)?)
        })
    }

    pub(crate) fn capture(&self, request: &Value) -> Result<Vec<u8>, Refusal> {
        self.asked(|state| state.bed()?.capture(&Node::root(request)))
    }
}

impl State {
    fn bed(&mut self) -> Result<&mut TestBed, Refusal> {
        self.bed
            .as_mut()
            .ok_or_else(|| Refusal::Invalid("there are no ports; set a configuration first".into()))
    }

    fn acknowledgement(&mut self) -> Value {
        json!({ "warnings": std::mem::take(&mut self.warnings) })
    }

    /// Ports stay open, and keep their links, if they are all the same as before.
    fn replace(&mut self, config: Config, cpus: &[usize]) -> Result<(), Refusal> {
        let devices = |config: &Config| Vec::from_iter(config.ports.iter().map(|port| port.device.clone()));
        let mut former = None;
        if let Some((old, engine)) = self.bed.take().map(TestBed::clear) {
            if devices(&old) == devices(&config) {
                self.bed = Some(TestBed::new(config, engine));
                return Ok(());
            }
            self.warnings.extend(engine.finish_files().err().map(|error| error.to_string()));
            // To open a file again would empty it.
            former = Some(old).filter(|old| !old.ports.iter().any(|port| port.device.is_file()));
        }
        let open =
            |config: Config| TestBed::open_ports(&config, cpus).map(|engine| TestBed::new(config, engine));
        match Some(config).filter(|config| !config.ports.is_empty()).map(open).transpose() {
            Ok(bed) => self.bed = bed,
            Err(error) => {
                self.bed = former.and_then(|former| open(former).ok());
                if self.bed.is_none() {
                    self.config = json!({});
                }
                return Err(error.into());
            }
        }
        Ok(())
    }
}
