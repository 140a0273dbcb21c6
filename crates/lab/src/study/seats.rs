//! The cores of a study's instances, as `penstock isolate` grants them.

use std::path::Path;

use penstock_host::{CpuList, Topology};
use penstock_platform::{
    cgroup::{Cgroup, Version},
    pools::{Means, Pools},
};

use super::cgroups::holding;
use crate::{
    Bench,
    devices::{Helper, Home, Launcher},
};

/// Where an instance, or one end of one, runs.
#[derive(Clone, Debug)]
pub struct Seat {
    pub shared: Home,
    pub isolated: Home,
}

/// Takes as many cores as `like` has from the pools in `state`. They are held by a process that only
/// sleeps, since the devices that take turns on them come and go.
pub fn hold(
    bench: &Bench,
    penstock: &Launcher,
    state: &Path,
    like: &CpuList,
) -> Result<(Helper, Home), String> {
    let holder = Helper::start("`penstock isolate`", |_| {
        let (mut command, cores) = (penstock.command(), Topology::local().cores(like).len());
        command.args(["isolate", "--pool", "dataplane", "--cores", &cores.to_string(), "--state"]).arg(state);
        command.args(["--", "/bin/sh", "-c", "echo held for penstock bench; exec sleep infinity"]);
        command
    })?;
    holder.wait_to("get its cores", bench, || {
        holder.printed().lines().any(|line| line == "held for penstock bench")
    })?;
    let process = holder.processes()[0];
    let status = Pools::at(state).status().map_err(|error| error.to_string())?.ok_or("the pools are gone")?;
    let held =
        status.holders.iter().find(|holder| holder.pid == process).ok_or("the pools forgot a holder")?;
    let top = Cgroup { path: status.cgroup.clone(), version: Version::V2 };
    let cgroup =
        (status.means != Means::Affinity).then(|| holding(top, process).ok_or("a holder has no cgroup"));
    Ok((
        holder,
        Home { door: None, cgroup: cgroup.transpose()?.map(|group| group.path), cpus: held.cpus.clone() },
    ))
}
