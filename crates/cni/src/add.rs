//! `ADD`. The record is written first, so that `DEL` can clear up after a plugin that was killed.

use ipnet::IpNet;
use penstock_control::{
    attachments::Attachment,
    pod::{PORT_RESOURCE, status::Network},
};
use penstock_packet::Mac;
use penstock_ports::kernel::Interface;
use serde_json::{Value, json};

use crate::{
    call::{Container, variable},
    config::{Config, Kind, Link},
    error::{Code, Error},
    folder::{self, Folder},
    ipam::{Ipam, Lease},
    kubelet,
    node::{Node, Owner},
    release, result,
    veth::{self, Namespace},
};

struct Addition<'a> {
    config: &'a Config,
    link: Link,
    sandbox: String,
    /// That of a veth.
    namespace: Option<Namespace>,
    owner: Owner,
}

pub fn add(config: &Config, container: &Container) -> Result<Value, Error> {
    let (link, sandbox) = (config.link()?, variable("CNI_NETNS")?);
    let namespace = (link.kind == Kind::Veth).then(|| Namespace::open(&sandbox)).transpose()?;
    let (ipam, devices) = (Ipam::of(config)?, kubelet::devices(&link)?);
    // The lock may be held by a call that waits on the data plane.
    if namespace.is_none() && devices.as_ref().is_some_and(Vec::is_empty) {
        return pass_by(config);
    }
    let node = Node::lock(config)?;
    if let Some(record) = node.record(&container.port())? {
        let Owner { network, container: Container { id, interface, .. }, .. } = record.owner;
        let message = format!("{interface} of container {id} is attached to `{network}` already");
        return Err(Error::new(Code::Other, message));
    }
    let folder = if namespace.is_some() { None } else { folder::choose(&node, &link, container, devices)? };
    if namespace.is_none() && folder.is_none() {
        return pass_by(config);
    }
    let owner =
        Owner { network: config.name.clone(), container: container.clone(), folder, lease: Lease::default() };
    let mut addition = Addition { config, link, sandbox, namespace, owner };
    addition.check_name()?;
    node.data_plane.has_room(&addition.link.network)?;

    node.write(&addition.owner, None)?;
    addition.make(&node, ipam.as_ref()).map_err(|mut error| {
        if let Err(also) = addition.undo(&node, ipam.as_ref()) {
            error.msg += &format!("; and undoing it failed: {}", also.msg);
        }
        error
    })
}

fn pass_by(config: &Config) -> Result<Value, Error> {
    let lacking =
        || Error::new(Code::Other, format!("the pod has no port left; have it request {PORT_RESOURCE}"));
    config.previous().cloned().ok_or_else(lacking)
}

impl Addition<'_> {
    /// Undoing an interface that is another's would release that one's addresses.
    fn check_name(&self) -> Result<(), Error> {
        let name = &self.owner.container.interface;
        let mut earlier = result::items(self.config.previous(), "interfaces").iter();
        let is_listed =
            earlier.any(|it| it["name"] == **name && it["sandbox"].as_str().is_some_and(|it| !it.is_empty()));
        let found = self.namespace.as_ref().map(|namespace| namespace.within(|| Interface::named(name)));
        if is_listed
            || found.transpose().map_err(Error::failed_to("look in the namespace"))?.flatten().is_some()
        {
            let message =
                format!("the container has an interface {name} already; give this one another `interface`");
            return Err(Error::configuration(message));
        }
        Ok(())
    }

    fn is_routed(&self) -> bool {
        self.link.network.vrf.is_some()
    }

    fn mac(&self) -> Mac {
        self.link.mac.unwrap_or(self.owner.container.default_mac())
    }

    fn make(&mut self, node: &Node, ipam: Option<&Ipam>) -> Result<Value, Error> {
        self.owner.lease = ipam.map(|ipam| ipam.add(&self.owner.container)).transpose()?.unwrap_or_default();
        let Owner { container, lease, .. } = &self.owner;
        if let Some(ip) = lease.ips.iter().find(|ip| self.is_routed() && ip.gateway.is_none()) {
            return Err(Error::configuration(format!(
                "IPAM gave {} no gateway, which `vrf` needs",
                ip.address
            )));
        }
        let (port, mac, mtu) = (container.port(), self.mac().to_string(), self.link.network.mtu);
        let mut interfaces =
            vec![json!({"name": container.interface, "mac": mac, "mtu": mtu, "sandbox": self.sandbox})];
        let folder = Folder::of(self.config, &self.owner);
        let mut device = format!("packet:{port}");
        if let Some(namespace) = &self.namespace {
            let outer = self
                .make_veth(namespace)
                .map_err(Error::failed_to(format!("set up {}", container.interface)))?;
            interfaces.insert(0, json!({"name": port, "mac": outer.map(|mac| mac.to_string()), "mtu": mtu}));
        } else if let Some(folder) = &folder {
            folder.prepare()?;
            folder.describe(&self.description(folder))?;
            let socket = folder.socket(self.link.kind).display().to_string();
            let kind = if self.link.kind == Kind::Memif { "memif" } else { "vhost" };
            device = format!("{kind}:{socket},role=server");
            interfaces[0]["socketPath"] = socket.into();
        }

        let device = format!("{device},queues={}", self.link.queues);
        let mut attachment = Attachment { name: port, device, ..self.link.network.clone() };
        if self.is_routed() {
            attachment.addresses = lease.ips.iter().map(|ip| ip.address.addr()).collect();
            attachment.gateways = lease.gateways();
            // Linux answers for itself, and a later plugin may change its address. A generator does neither.
            attachment.mac = folder.is_some().then_some(mac);
        }
        node.write(&self.owner, Some(&attachment))?;
        node.data_plane.attach(&attachment)?;
        if let (Some(folder), Some(file)) = (&folder, &self.link.device_info_file) {
            folder::write_anew(file, &folder.device_info(self.link.kind))?;
        }
        Ok(result::extended(self.config, interfaces, lease))
    }

    /// Gives the MAC address of the node's end.
    fn make_veth(&self, namespace: &Namespace) -> std::io::Result<Option<Mac>> {
        let (outer, inner) = (self.owner.container.port(), &self.owner.container.interface);
        veth::create(&outer, inner, namespace, self.mac(), self.link.network.mtu)?;
        namespace.within(|| veth::configure(inner, &self.owner.lease, self.is_routed()))?;
        veth::await_carrier(&outer)?;
        Ok(Interface::named(&outer)?.and_then(|found| found.mac))
    }

    fn description(&self, folder: &Folder) -> Network {
        let Owner { network, container, lease, .. } = &self.owner;
        // In a VRF the rest of the subnet is not on the pod's link.
        let on_link = |address: IpNet| if self.is_routed() { address.addr().into() } else { address };
        Network {
            name: network.clone(),
            interface: container.interface.clone(),
            ips: lease.ips.iter().map(|ip| on_link(ip.address).to_string()).collect(),
            mac: Some(self.mac().to_string()),
            mtu: Some(self.link.network.mtu.into()),
            gateway: lease.gateways().iter().map(ToString::to_string).collect(),
            device_info: folder.device_info(self.link.kind),
        }
    }

    fn undo(&self, node: &Node, ipam: Option<&Ipam>) -> Result<(), Error> {
        release::take_down(self.config, node, &self.owner)?;
        // IPAM that refused its configuration refuses this too, and `DEL` asks it with no record.
        node.records.remove(&self.owner.container.port())?;
        let released = ipam.map(|ipam| ipam.run("DEL", Some(&self.owner.container))).transpose();
        if self.owner.lease.ips.is_empty() { Ok(()) } else { released.map(drop) }
    }
}
