mod batch;

use std::path::PathBuf;

use penstock_control::{
    api::routes::{self, Changes},
    client::{self, Client},
};

use crate::{Failure, control_option::ControlOption};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The VRF whose routes change [default: default]
    #[arg(long, value_name = "NAME", global = true)]
    vrf: Option<String>,
    #[command(flatten)]
    control: ControlOption,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a route, unless its prefix has another with that metric
    Add(Route),
    /// Delete the best route that has all that is given; a prefix is enough
    #[command(alias = "delete")]
    Del(Route),
    /// Add a route, in place of any with its prefix and metric
    Replace(Route),
    /// Make many changes, up to the first that fails
    Batch {
        /// On each line, add, del or replace and then a route [default: standard input]
        file: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
struct Route {
    /// As `ip route` writes it, such as 10.1.0.0/16 via 10.0.0.2
    #[arg(required = true, value_name = "ROUTE")]
    words: Vec<String>,
}

/// The routes of one VRF of one data plane.
struct Routes {
    client: Client,
    vrf: Option<String>,
}

impl Routes {
    /// Makes all of `changes`, or none.
    fn change(&self, changes: &[String]) -> Result<(), client::Error> {
        self.client.post(routes::PATH, &Changes { vrf: self.vrf.clone(), changes: changes.into() }).map(drop)
    }
}

pub fn run(args: Args) -> Result<(), Failure> {
    let routes = Routes { client: args.control.client()?.patient(), vrf: args.vrf };
    let (verb, route) = match args.action {
        Action::Add(route) => ("add", route),
        Action::Del(route) => ("del", route),
        Action::Replace(route) => ("replace", route),
        Action::Batch { file } => return batch::run(&routes, file),
    };
    Ok(routes.change(&[format!("{verb} {}", route.words.join(" "))])?)
}
