//! `POST /config`, checked and turned into streams.

mod flow;
mod headers;
mod pace;
mod patterns;

use penstock_ports::DeviceSpec;
use penstock_streams::{MOST_PORTS, MOST_STREAMS, Stream};
use penstock_traffic::LineRate;

use crate::{Refusal, Settings, allow, node::Node};

#[derive(Default)]
pub struct Config {
    pub port_names: Vec<String>,
    pub ports: Vec<Port>,
    pub flow_names: Vec<String>,
    pub flows: Vec<Flow>,
}

pub struct Port {
    pub location: String,
    pub device: DeviceSpec,
    speed: Option<LineRate>,
    pub capture: Option<CaptureSettings>,
}

#[derive(Clone, Copy)]
pub struct CaptureSettings {
    pub snap: u32,
    pub overwrites: bool,
    pub is_pcapng: bool,
}

pub struct Flow {
    pub stream: Stream,
    pub has_latency: bool,
    pub has_timestamps: bool,
}

impl Config {
    pub fn read(root: &Node, settings: &Settings, warnings: &mut Vec<String>) -> Result<Self, Refusal> {
        root.only(&["ports", "layer1", "captures", "flows", "options"])?;
        read_options(&root.get("options"))?;
        let (ports, flows) = (root.get("ports"), root.get("flows"));
        let (port_names, flow_names) = (names(&ports, MOST_PORTS)?, names(&flows, MOST_STREAMS)?);
        let ports = ports.items()?.iter().map(|port| read_port(port, settings)).collect::<Result<_, _>>()?;
        let mut config = Self { port_names, ports, flow_names, flows: Vec::new() };
        root.get("layer1").items()?.iter().try_for_each(|layer1| config.add_layer1(layer1))?;
        root.get("captures").items()?.iter().try_for_each(|capture| config.add_capture(capture))?;
        config.flows = flows
            .items()?
            .iter()
            .map(|node| flow::read(node, &config, warnings))
            .collect::<Result<_, _>>()?;
        Ok(config)
    }

    /// Only `speed` has any effect.
    fn add_layer1(&mut self, node: &Node) -> Result<(), Refusal> {
        let physical =
            ["media", "promiscuous", "mtu", "ieee_media_defaults", "auto_negotiate", "auto_negotiation"];
        node.only(&[&physical[..], &["name", "port_names", "speed"]].concat())?;
        let (ports, speed) = (node.get("port_names").places_in(&self.port_names)?, node.get("speed"));
        if speed.is_given() {
            let text = speed.text()?.replace("speed_", "").replace("_gbps", "G").replace("_fd_mbps", "M");
            let line_rate = text.parse().map_err(|_| speed.invalid("this speed is not supported"))?;
            ports.into_iter().for_each(|port| self.ports[port].speed = Some(line_rate));
        }
        Ok(())
    }

    fn add_capture(&mut self, node: &Node) -> Result<(), Refusal> {
        const WHOLE: u32 = penstock_packet::pcap::LONGEST_RECORD as u32;
        let format = node.only(&["name", "port_names", "overwrite", "packet_size", "format"])?.get("format");
        let is_pcapng = format.one_of(&["pcap", "pcapng"])? == "pcapng";
        let (snap, overwrites) =
            (node.get("packet_size").number(WHOLE, 1..=WHOLE)?, node.get("overwrite").flag(true)?);
        for port in node.get("port_names").places_in(&self.port_names)? {
            if self.ports[port].capture.replace(CaptureSettings { snap, overwrites, is_pcapng }).is_some() {
                return Err(node.invalid(format!("port {:?} has a capture already", self.port_names[port])));
            }
        }
        Ok(())
    }
}

/// A port has one user, so there is never another to preempt.
fn read_options(options: &Node) -> Result<(), Refusal> {
    let of_ports = options.only(&["port_options"])?.get("port_options");
    let integrity = of_ports.only(&["location_preemption", "data_integrity"])?.get("data_integrity");
    if integrity.flag(false)? { Err(integrity.unsupported()) } else { Ok(()) }
}

fn names(list: &Node, most: usize) -> Result<Vec<String>, Refusal> {
    let (items, mut names) = (list.items()?, Vec::<String>::new());
    if items.len() > most {
        return Err(list.invalid(format!("there can be at most {most}")));
    }
    for item in items {
        let name = item.get("name").text()?;
        if names.iter().any(|earlier| earlier == name) {
            return Err(item.invalid("this name is given twice"));
        }
        names.push(name.into());
    }
    Ok(names)
}

fn read_port(node: &Node, settings: &Settings) -> Result<Port, Refusal> {
    let location = node.only(&["name", "location"])?.get("location");
    let device = allow::resolve(location.text()?, &settings.allowed, settings.allows_memif);
    let device = device.map_err(|why| location.invalid(why))?;
    Ok(Port { location: location.text()?.into(), device, speed: None, capture: None })
}
