//! The forwarding features that a configuration uses.

use std::io;

use penstock_runtime::{cpu::Isa, publish::Domain};

use crate::{PatchSettings, Settings, bridge::Bridge, graph::Graph, router::Router, stage::Edge};

/// Tables that all workers share, and the way to a worker's stages for them.
pub trait Feature: Send {
    /// Adds its stages to one worker's graph, and connects its ports to them.
    fn attach(&self, graph: &mut Graph);
}

impl Feature for PatchSettings {
    fn attach(&self, graph: &mut Graph) {
        let [a, b] = self.ports;
        graph.connect(a, Edge::port(b));
        graph.connect(b, Edge::port(a));
    }
}

/// Only what is configured is built, so nothing else costs anything.
pub struct Features {
    all: Vec<Box<dyn Feature>>,
    ports: usize,
    domain: Domain,
}

impl Features {
    pub fn new(settings: &Settings) -> io::Result<Self> {
        let (mut all, domain) = (Vec::<Box<dyn Feature>>::new(), Domain::default());
        all.extend(settings.patches.iter().map(|patch| Box::new(patch.clone()) as _));
        for bridge in &settings.bridges {
            all.push(Box::new(Bridge::new(bridge, &settings.ports, &domain)?));
        }
        all.extend(Router::new(settings, &domain)?.map(|router| Box::new(router) as _));
        Ok(Self { all, ports: settings.ports.len(), domain })
    }

    /// A graph for one more worker.
    pub fn graph(&self, isa: Isa) -> Graph {
        let mut graph = Graph::new(self.ports, self.domain.reader(), isa);
        self.all.iter().for_each(|feature| feature.attach(&mut graph));
        graph
    }
}
