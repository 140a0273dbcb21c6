//! Which node measures what.

use std::{
    cell::Cell,
    collections::HashSet,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use penstock_lab::pods::Piece;
use penstock_results::Run;
use tokio::runtime::Runtime;

use super::{
    NODE_FACT, Settings,
    api::{Api, Kind},
    manifest::Manifests,
    networks::{self, Networks},
    nodes::{self, Node},
    random_word,
};
use crate::{Error, client, manifests::check_namespace};

/// A suite, made ready for a cluster.
pub struct Plan {
    /// What all its objects are labelled with, and their names begin with.
    pub name: String,
    /// In the suite's order.
    pub pieces: Vec<Piece>,
    /// One for each node, by name.
    pub lanes: Vec<Lane>,
    /// How they are run.
    pub settings: Settings,
    /// In a spread that is resumed, the runs of nodes that are gone. They are whole when the others are.
    pub(super) absent_runs: Vec<i64>,
    pub(super) networks: Networks,
    pub(super) api: Api,
    pub(super) runtime: Runtime,
}

/// A node, and its run.
pub struct Lane {
    pub(super) node: Node,
    /// Where a topology's generator runs, if not beside the device.
    pub(super) generator: Option<Node>,
    /// Its number in the store, once it has one.
    pub run: i64,
    /// The pieces that it still lacks. In a spread, those that all lack.
    pub left: Vec<usize>,
}

impl Lane {
    /// The Node's name.
    pub fn node(&self) -> &str {
        &self.node.name
    }

    /// That of the Node that has the generator of `piece`, if it is another.
    pub fn generator_of(&self, piece: &Piece) -> Option<&str> {
        self.generator.as_ref().filter(|_| !piece.generator_ports.is_empty()).map(|node| &*node.name)
    }

    /// The CPUs of the pod that measures `piece`, or why the node is too small.
    pub fn cpus_for(&self, piece: &Piece) -> Result<u32, String> {
        self.node.cpus_for(piece)
    }
}

impl Plan {
    /// Asks the cluster for its nodes, and whether it would take a Job. It changes nothing.
    pub fn new(pieces: Vec<Piece>, settings: Settings, stop: Arc<AtomicBool>) -> Result<Self, Error> {
        check_namespace(&settings.namespace)?;
        if settings.generator_nodes.is_some() && pieces.iter().all(|it| it.generator_ports.is_empty()) {
            let hint = "describe one under [topology.NAME], with the ports of its generator and device";
            return Err(Error::BadInput(format!(
                "--generator-nodes needs a test with a topology\n  hint: {hint}"
            )));
        }
        let runtime = client::runtime()?;
        let ((client, server), namespace) =
            (runtime.block_on(client::connect())?, settings.namespace.clone());
        let api = Api { client, server, namespace, patience: Cell::new(Duration::ZERO), stop };
        let lanes = runtime.block_on(lanes(&api, &settings, pieces.len()))?;
        let networks = runtime.block_on(networks::of(&api, &pieces))?;
        let name = format!("penstock-{}", random_word(8));
        let plan = Self { name, pieces, lanes, settings, absent_runs: Vec::new(), networks, api, runtime };
        let sample = Manifests { plan: &plan, attempt: &plan.name, index: 0, node: &plan.lanes[0].node };
        let tried = plan.runtime.block_on(plan.api.create(Kind::Jobs, &sample.measurer(1, None), true));
        tried.map_err(|refusal| refusal.of("make a Job"))?;
        plan.api.patience.set(plan.settings.patience);
        Ok(plan)
    }

    /// Keeps to the nodes of the `runs` of the batch with that `name`, and to what they lack.
    pub fn resume(&mut self, name: String, runs: &[Run]) {
        fn begun(run: &Run) -> impl Iterator<Item = (&penstock_results::Cell, &str)> {
            run.measurements.iter().map(|it| (&it.cell, &*it.method))
        }
        let left_of = |stored: HashSet<_>| {
            let is_stored =
                |piece: &Piece| piece.blanks.iter().all(|it| stored.contains(&(&it.cell, &*it.method)));
            Vec::from_iter((0..self.pieces.len()).filter(|&index| !is_stored(&self.pieces[index])))
        };
        let of_all = self.settings.spread.then(|| left_of(runs.iter().flat_map(begun).collect()));
        let mut lanes = Vec::new();
        for run in runs.iter().filter(|run| run.finished.is_none()) {
            let node = run.heading.environment.get(NODE_FACT).map_or("", String::as_str);
            let Some(at) = self.lanes.iter().position(|lane| lane.node() == node) else {
                if self.settings.spread {
                    tracing::warn!("node {node} cannot take a pod now, so its cells are left to the others");
                    self.absent_runs.push(run.id);
                } else {
                    tracing::warn!("node {node} cannot take a pod now, so run {} stays unfinished", run.id);
                }
                continue;
            };
            let left = of_all.clone().unwrap_or_else(|| left_of(begun(run).collect()));
            lanes.push(Lane { run: run.id, left, ..self.lanes.swap_remove(at) });
        }
        if lanes.is_empty() && of_all.is_some_and(|left| !left.is_empty()) {
            self.absent_runs.clear();
        }
        (self.name, self.lanes) = (name, lanes);
    }
}

async fn lanes(api: &Api, settings: &Settings, pieces: usize) -> Result<Vec<Lane>, Error> {
    let generators = match &settings.generator_nodes {
        Some(selector) => nodes::usable(api, selector, settings).await?,
        None => Vec::new(),
    };
    let mut lanes = Vec::new();
    for (at, node) in nodes::usable(api, &settings.nodes, settings).await?.into_iter().enumerate() {
        let mut in_turn = generators.iter().cycle().skip(at).take(generators.len());
        let generator = in_turn.find(|other| other.name != node.name).cloned();
        if generator.is_none() && !generators.is_empty() {
            tracing::warn!("node {} is left out, as it is the only one for generators", node.name);
            continue;
        }
        lanes.push(Lane { node, generator, run: 0, left: (0..pieces).collect() });
    }
    match lanes.is_empty() {
        true => {
            Err(Error::BadInput("--nodes and --generator-nodes must match two nodes between them".into()))
        }
        false => Ok(lanes),
    }
}
