//! Each method's own options, and how they start it.

use penstock_methods::{Error, Loads, Measurer, binary, mlr, mrr, plr};

use super::{
    Common,
    results::Report,
    values::{goal, ratio, seconds},
};

#[derive(clap::Subcommand)]
pub(super) enum Method {
    /// MLRsearch: the throughput at several loss ratios, from one pool of trials
    Mlr {
        #[command(flatten)]
        common: Common,
        /// ndr, pdr, or settings such as loss_ratio=0.1%,duration=10s,duration_sum=60s; repeat for more
        #[arg(long = "goal", value_name = "GOAL", default_values = ["ndr", "pdr"], value_parser = goal)]
        goals: Vec<mlr::Goal>,
        /// The most that all trials together may last
        #[arg(long, value_name = "TIME", value_parser = seconds)]
        time_limit: Option<f64>,
    },
    /// PLRsearch: a soak test for the load with a given long-run loss ratio
    Plr {
        #[command(flatten)]
        common: Common,
        /// The target loss ratio
        #[arg(long, value_name = "RATIO", default_value = "1e-7", value_parser = ratio)]
        loss_ratio: f64,
        /// How long all trials together last
        #[arg(long, value_name = "TIME", default_value = "30m", value_parser = seconds)]
        time_limit: f64,
    },
    /// RFC 2544 throughput, by bisection
    Binary {
        #[command(flatten)]
        common: Common,
        /// The most that a trial may lose and still pass
        #[arg(long, value_name = "RATIO", default_value = "0", value_parser = ratio)]
        loss_ratio: f64,
        /// How long each trial lasts
        #[arg(long, value_name = "TIME", default_value = "60s", value_parser = seconds)]
        duration: f64,
        /// How many trials a load must pass
        #[arg(long, value_name = "N", default_value_t = 1)]
        trials: u32,
        /// Stop once (upper - lower) / upper is at most this
        #[arg(long, value_name = "RATIO", default_value = "0.005", value_parser = ratio)]
        width: f64,
    },
    /// Maximum Receive Rate: what is forwarded at the highest load, whatever the loss
    Mrr {
        #[command(flatten)]
        common: Common,
        /// How long each trial lasts
        #[arg(long, value_name = "TIME", default_value = "1s", value_parser = seconds)]
        duration: f64,
        /// How many trials to average
        #[arg(long, value_name = "N", default_value_t = 10)]
        trials: u32,
    },
}

impl Method {
    pub fn common(&self) -> &Common {
        let (Self::Mlr { common, .. }
        | Self::Plr { common, .. }
        | Self::Binary { common, .. }
        | Self::Mrr { common, .. }) = self;
        common
    }

    pub fn search(&self, measurer: &mut dyn Measurer, loads: Loads) -> Result<Report, Error> {
        Ok(match *self {
            Self::Mlr { ref goals, time_limit, .. } => {
                mlr::search(measurer, loads, goals, time_limit)?.into()
            }
            Self::Plr { loss_ratio, time_limit, .. } => {
                plr::search(measurer, loads, plr::Settings { loss_ratio, duration: time_limit })?.into()
            }
            Self::Binary { loss_ratio, duration, trials, width, .. } => {
                binary::search(measurer, loads, binary::Settings { loss_ratio, duration, trials, width })?
                    .into()
            }
            Self::Mrr { duration, trials, .. } => {
                mrr::search(measurer, loads, mrr::Settings { duration, trials })?.into()
            }
        })
    }
}
