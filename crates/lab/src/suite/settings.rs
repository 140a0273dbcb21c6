use penstock_control::config::{Mistake, Value};
use penstock_methods::{back_to_back, binary, frame_loss, latency, mlr::Goal, mrr, plr};

use super::{Flaw, Method, field::Field, goals, values};

/// The settings of each method. Times are in seconds.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct MethodSettings {
    pub mrr: mrr::Settings,
    /// What `mlr` searches for, each under the name of its result.
    pub goals: Vec<(String, Goal)>,
    pub mlr_time_limit: Option<f64>,
    pub binary: binary::Settings,
    pub plr: plr::Settings,
    pub latency: latency::Settings,
    /// Empty to leave it to each test: see [`Self::latency_of`].
    pub latency_of: String,
    pub frame_loss: frame_loss::Settings,
    pub back_to_back: back_to_back::Settings,
    pub reconfigure: Reconfiguration,
}

/// The settings of `reconfigure`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reconfiguration {
    /// Of each trial.
    pub duration: f64,
    /// Those with a change. There are as many without.
    pub trials: u32,
    /// The entries that each change adds.
    pub count: u32,
    /// Of the lossless throughput.
    pub percent: u32,
}

impl Default for Reconfiguration {
    fn default() -> Self {
        Self { duration: 2.0, trials: 10, count: 100, percent: 100 }
    }
}

impl Default for MethodSettings {
    fn default() -> Self {
        let (mrr, binary, plr, latency, frame_loss, back_to_back, reconfigure) = Default::default();
        let goals = goals::NAMED.map(|(name, goal)| (name.into(), goal)).into();
        let (mlr_time_limit, latency_of) = (None, String::new());
        Self {
            mrr,
            goals,
            mlr_time_limit,
            binary,
            plr,
            latency,
            latency_of,
            frame_loss,
            back_to_back,
            reconfigure,
        }
    }
}

impl MethodSettings {
    /// The result that is 100% for the `latency` among a test's `methods`, if one before it yields that.
    pub fn latency_of(&self, methods: &[Method]) -> Option<&str> {
        if !self.latency_of.is_empty() {
            return self.before_latency(methods).into_iter().find(|name| *name == self.latency_of);
        }
        let earlier = methods.iter().take_while(|&&method| method != Method::Latency);
        let last =
            earlier.map(|&method| self.throughputs(method)).filter(|names| !names.is_empty()).last()?;
        last.iter().find(|&&name| name == "pdr").or(last.last()).copied()
    }

    /// Whether `method` finds a load at which nothing is lost.
    pub(super) fn finds_lossless(&self, method: Method) -> bool {
        match method {
            Method::Mlr => self.goals.iter().any(|(_, goal)| goal.loss_ratio == 0.0),
            other => other == Method::Binary && self.binary.loss_ratio == 0.0,
        }
    }

    /// The throughputs that are known by the time of `latency`.
    pub(super) fn before_latency(&self, methods: &[Method]) -> Vec<&str> {
        let earlier = methods.iter().take_while(|&&method| method != Method::Latency);
        earlier.flat_map(|&method| self.throughputs(method)).collect()
    }

    fn throughputs(&self, method: Method) -> Vec<&str> {
        match method {
            Method::Mlr => self.goals.iter().map(|(name, _)| name.as_str()).collect(),
            Method::Mrr | Method::Binary | Method::Plr => vec![method.name()],
            Method::Latency | Method::FrameLoss | Method::BackToBack | Method::Reconfigure => Vec::new(),
        }
    }

    /// A method's settings under their keys, but for those of goals.
    pub(super) fn fields(&mut self, method: Method) -> Vec<(&'static str, Field<'_>)> {
        use Field::{Count, Name, Percents, Ratio, Time, TimeLimit};
        let Self { mrr, binary, plr, latency, frame_loss, back_to_back, reconfigure, .. } = self;
        match method {
            Method::Mrr => vec![("duration", Time(&mut mrr.duration)), ("trials", Count(&mut mrr.trials))],
            Method::Mlr => vec![("time_limit", TimeLimit(&mut self.mlr_time_limit))],
            Method::Binary => vec![
                ("loss_ratio", Ratio(&mut binary.loss_ratio)),
                ("duration", Time(&mut binary.duration)),
                ("trials", Count(&mut binary.trials)),
                ("width", Ratio(&mut binary.width)),
            ],
            Method::Plr => {
                vec![("loss_ratio", Ratio(&mut plr.loss_ratio)), ("time_limit", Time(&mut plr.duration))]
            }
            Method::Latency => vec![
                ("of", Name(&mut self.latency_of)),
                ("percents", Percents(&mut latency.percents)),
                ("duration", Time(&mut latency.duration)),
                ("trials", Count(&mut latency.trials)),
            ],
            Method::FrameLoss => {
                vec![("duration", Time(&mut frame_loss.duration)), ("step", Ratio(&mut frame_loss.step))]
            }
            Method::BackToBack => vec![
                ("longest", Time(&mut back_to_back.longest)),
                ("repetitions", Count(&mut back_to_back.repetitions)),
                ("width", Ratio(&mut back_to_back.width)),
            ],
            Method::Reconfigure => vec![
                ("duration", Time(&mut reconfigure.duration)),
                ("trials", Count(&mut reconfigure.trials)),
                ("count", Count(&mut reconfigure.count)),
                ("percent", Count(&mut reconfigure.percent)),
            ],
        }
    }

    /// Takes in a `[method.NAME]` table.
    pub(super) fn read(&mut self, method: Method, table: Value) -> Result<(), Mistake> {
        let mut keys = Vec::from_iter(self.fields(method).iter().map(|(key, _)| *key));
        if method == Method::Mlr {
            keys.extend(goals::SHARED_KEYS.iter().chain(&["goals"]));
            self.goals = goals::read(table)?;
        }
        table.allow_keys(&keys)?;
        // Checking after each key finds the line at fault.
        for index in 0..self.fields(method).len() {
            let (key, mut field) = self.fields(method).swap_remove(index);
            let Some(value) = table.get(key) else { continue };
            field.read(value)?;
            self.check(method).map_err(|flaw| value.mistake(flaw.message, flaw.hint))?;
        }
        Ok(())
    }

    pub(super) fn check(&self, method: Method) -> Result<(), Flaw> {
        let percents = Vec::from_iter(self.latency.percents.iter().map(f64::to_string));
        let outcome = match (method, values::repeated(&percents)) {
            (Method::Latency, Some(percent)) => {
                return Err(Flaw::new("", format!("`percents` has {percent} twice"), "keep one"));
            }
            (Method::Mlr, _) => return goals::check(&self.goals, self.mlr_time_limit),
            (Method::Mrr, _) => self.mrr.check(),
            (Method::Binary, _) => self.binary.check(),
            (Method::Plr, _) => self.plr.check(),
            (Method::Latency, _) => self.latency.check(),
            (Method::FrameLoss, _) => self.frame_loss.check(),
            (Method::BackToBack, _) => self.back_to_back.check(),
            (Method::Reconfigure, _) if self.reconfigure.percent > 100 => {
                return Err(Flaw::new("", "`percent` is over 100", "use a share of the lossless load"));
            }
            (Method::Reconfigure, _) => {
                mrr::Settings { duration: self.reconfigure.duration, trials: self.reconfigure.trials }.check()
            }
        };
        outcome.map_err(|reason| Flaw::new("", format!("`{method}` cannot run as set"), reason.to_string()))
    }
}
