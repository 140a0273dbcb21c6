//! `CHECK` and `STATUS`.

use std::{fs, os::unix::fs::FileTypeExt};

use serde_json::Value;

use crate::{
    call::{Container, variable},
    config::Config,
    error::{Code, Error},
    folder::Folder,
    ipam::Ipam,
    node::{DataPlane, Node},
    result::items,
    veth::{self, Namespace},
};

pub fn check(config: &Config, container: &Container) -> Result<(), Error> {
    let (link, port, Container { id, interface, .. }) = (config.link()?, container.port(), container);
    let previous = Some(config.previous().ok_or_else(|| Error::configuration("CHECK needs `prevResult`"))?);
    let node = Node::knows(config, container).then(|| Node::lock(config)).transpose()?;
    let record = node.as_ref().map(|node| node.record(&port)).transpose()?.flatten();
    let record = record.filter(|it| it.attachment.is_some() && it.owner.network == config.name);
    let Some(mut owner) = record.map(|record| record.owner) else {
        let is_own = |it: &Value| it["name"] == **interface;
        // ADD passes a pod with no port by, and then adds no interface to the result.
        if config.interface.is_some() && !items(previous, "interfaces").iter().any(is_own) {
            return Ok(());
        }
        let message = format!("{interface} of container {id} is not attached to `{}`", config.name);
        return Err(Error::new(Code::UnknownContainer, message));
    };
    let broken = |why: String| Error::new(Code::Other, format!("{interface} of container {id}: {why}"));
    Ipam::of(config)?.map(|ipam| ipam.run("CHECK", Some(container))).transpose()?;
    if !DataPlane::of(config).has(&port)? {
        return Err(broken(format!("the data plane has no port {port}; its log says why")));
    }
    if let Some(socket) = Folder::of(config, &owner).map(|folder| folder.socket(link.kind)) {
        let is_there = fs::symlink_metadata(&socket).is_ok_and(|found| found.file_type().is_socket());
        return is_there.then_some(()).ok_or_else(|| broken(format!("{} is gone", socket.display())));
    }
    // A later plugin may have taken some away, and says so in the result.
    owner
        .lease
        .ips
        .retain(|ip| items(previous, "ips").iter().any(|it| it["address"] == ip.address.to_string()));
    owner
        .lease
        .routes
        .retain(|route| items(previous, "routes").iter().any(|it| it["dst"] == route.dst.to_string()));
    let namespace = Namespace::open(&variable("CNI_NETNS")?)?;
    namespace.within(|| veth::check(interface, &owner.lease)).map_err(|error| broken(error.to_string()))
}

pub fn status(config: &Config) -> Result<(), Error> {
    DataPlane::of(config).has_room(&config.link()?.network).map_err(|error| {
        let code = if error.is(Code::TryAgain) { Code::Down } else { Code::Unavailable };
        error.with_code(code)
    })?;
    let ipam = Ipam::of(config).map_err(|error| error.with_code(Code::Unavailable))?;
    ipam.filter(|ipam| ipam.is_current).map(|ipam| ipam.run("STATUS", None)).transpose().map(drop)
}
