//! What one Job measures, and the pods that this takes.

use std::mem;

use penstock_results::{Cell, Condition, Measurement, Row};

use crate::{
    Bench, COMPUTE, Cabling, Contest, Cpus, Sharing,
    devices::Launcher,
    run::Placement,
    suite::{Method, Node, Suite, TWO_NODE, Test},
    workloads::{Arrangement, Genre, Role},
};

/// A contest, or in a study of isolation its shared or its isolated half.
#[derive(Clone, Debug)]
pub struct Piece {
    /// All of a cell but its device and condition.
    pub cell: Cell,
    /// Measured side by side.
    pub devices: Vec<String>,
    /// They take turns.
    pub conditions: Vec<Condition>,
    /// Every measurement that it must yield, with rows that have no figures.
    pub blanks: Vec<Measurement>,
    /// A suite of just this, as TOML.
    pub suite: String,
    /// How long it should take.
    pub seconds: f64,
    /// The physical cores of the pod that measures.
    pub cores: u32,
    /// Whether that can do with fewer.
    pub may_share: bool,
    /// The pods beside it.
    pub tenants: Vec<Tenant>,
    /// The device strings that the suite lists for the measuring pod.
    pub ports: Vec<String>,
    /// Those of a topology's generator, which may have a pod on another node.
    pub generator_ports: Vec<String>,
    /// Whether it lays veth pairs, boots guests or sets frequencies.
    pub needs_privilege: bool,
}

/// What a pod beside the measuring one is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenant {
    /// A device with so many cores of its own.
    Isolated(u32),
    /// One that keeps so many busy among those that all pods share.
    Shared(u32),
    /// A network function with a core of its own.
    Function,
    /// One that has none.
    CrowdedFunction,
    /// The noisy neighbour.
    Neighbour,
}

fn worker_cores(cell: &Cell) -> u32 {
    cell.workers.div_ceil(if cell.smt { 2 } else { 1 })
}

/// In the order of their seats, with the neighbour last.
pub(super) fn tenants(contest: &Contest, oversubscribe: bool) -> Vec<Tenant> {
    let Contest { cell, conditions, work, sockets, .. } = contest;
    if let Some(condition) = conditions.first() {
        let device = if condition.is_isolated() { Tenant::Isolated } else { Tenant::Shared };
        let seats = cell.instances.unwrap_or(1) as usize * if sockets.is_some() { 2 } else { 1 };
        let neighbour = conditions.iter().any(|it| it.is_noisy()).then_some(Tenant::Neighbour);
        return vec![device(worker_cores(cell)); seats].into_iter().chain(neighbour).collect();
    }
    match work.as_ref().map(|work| work.arrangement) {
        Some(Arrangement::Services { services, functions }) => {
            let function = if oversubscribe { Tenant::CrowdedFunction } else { Tenant::Function };
            vec![function; services * functions * cell.ports as usize / 2]
        }
        _ => Vec::new(),
    }
}

/// Cuts `suite` up. What a node lacks is found out there. An error is a mistake in the suite.
pub fn pieces(mut suite: Suite, penstock: &Launcher, cpus: &Cpus) -> Result<Vec<Piece>, String> {
    for (name, topology) in suite
        .tests
        .iter()
        .flat_map(|test| &test.topologies)
        .filter_map(|name| Some((name, suite.topologies.get(name)?)))
    {
        let is_elsewhere =
            |node: &Node| node.url.is_some() || node.prefix.is_some() || node.program.is_some();
        if topology.nodes().any(|(_, node)| is_elsewhere(node)) {
            return Err(format!(
                "topology `{name}` names a machine, but in a cluster its nodes are pods\n  \
                 hint: leave out `url`, `prefix` and `program`, and see --generator-nodes"
            ));
        }
    }
    // Whatever runs in a pod is in a container.
    for test in suite.tests.iter_mut().filter(|test| !test.conditions.is_empty()) {
        test.containers = vec![true];
    }
    let mut bench = Bench::new(suite, penstock, cpus, Default::default())?;
    // Times are reckoned for a node that has everything.
    bench.entrants.iter_mut().for_each(|entrant| entrant.version = Ok(String::new()));
    let (tests, mut pieces) = (mem::take(&mut bench.suite.tests), Vec::new());
    for contest in mem::take(&mut bench.contests) {
        let (isolated, shared): (Vec<_>, Vec<_>) =
            contest.conditions.iter().copied().partition(|condition| condition.is_isolated());
        let mut halves = vec![shared, isolated];
        halves.retain(|half| !half.is_empty());
        halves.resize(halves.len().max(1), Vec::new());
        for conditions in halves {
            let placement = Ok(Placement::new(Vec::new(), 0, 0, Sharing::Nothing));
            pieces.push(piece(&bench, &tests, Contest { conditions, placement, ..contest.clone() }));
        }
    }
    Ok(pieces)
}

fn piece(bench: &Bench, tests: &[Test], contest: Contest) -> Piece {
    let (Contest { cell, work, sockets, .. }, suite) = (&contest, &bench.suite);
    let blank = |(method, cell): (&str, Cell)| {
        let results = bench.rows_like(Row { cell: cell.clone(), method: method.into(), ..Row::default() });
        Measurement { cell, method: method.into(), results, ..Measurement::default() }
    };
    let methods = contest.methods().into_iter();
    let blanks = methods.flat_map(|method| contest.cells().into_iter().map(move |cell| (method, cell)));
    let topology = work.as_ref().and_then(|work| work.topology.as_ref());
    let described = contest.devices.iter().filter_map(|name| suite.devices.get(name));
    let ports = match topology {
        Some(topology) => topology.devices.iter().flat_map(|node| node.ports.clone()).collect(),
        None => described.flat_map(|device| device.written_ports.clone()).collect(),
    };
    let is_study = !contest.conditions.is_empty();
    let cores = match work.as_ref().map(|work| work.arrangement) {
        None => 1,
        Some(_) if is_study => cell.instances.unwrap_or(1),
        Some(Arrangement::Paired) => 2 * worker_cores(cell) + 1,
        Some(_) => worker_cores(cell) + 1,
    };
    let has_veths_or_guests = work.iter().any(|work| {
        work.cabling.is_veth()
            || (is_study && work.cabling != Cabling::Memif)
            || work.workload.genre() == Genre::Services(Role::VirtualMachine)
    });
    Piece {
        blanks: blanks.map(blank).collect(),
        suite: Suite { tests: vec![test_of(&contest, tests)], ..suite.clone() }.to_toml(),
        seconds: bench.expected_seconds(&contest),
        cores,
        may_share: !is_study && (suite.oversubscribe || cores == 2),
        tenants: tenants(&contest, suite.oversubscribe),
        ports,
        generator_ports: topology.map(|topology| topology.generator.ports.clone()).unwrap_or_default(),
        needs_privilege: has_veths_or_guests || sockets.is_some() || cell.frequency_mhz.is_some(),
        cell: contest.cell,
        devices: contest.devices,
        conditions: contest.conditions,
    }
}

/// The test that comes to `contest` alone, which is of one of `tests`.
fn test_of(contest: &Contest, tests: &[Test]) -> Test {
    let Contest { cell, work, sockets, .. } = contest;
    let (workloads, frequencies_mhz) = (vec![cell.workload.clone()], Vec::from_iter(cell.frequency_mhz));
    if cell.workload == COMPUTE {
        return Test { workloads, frequencies_mhz, ..Test::default() };
    }
    let methods = work.as_ref().map(|work| &work.methods).or(sockets.as_ref().map(|it| &it.methods));
    let mut line_rates = tests.iter().filter_map(|test| test.line_rate);
    Test {
        workloads,
        devices: contest.devices.clone(),
        cabling: Cabling::LAID.iter().copied().filter(|it| Some(it.to_string()) == cell.cabling).collect(),
        sizes: cell.size.iter().filter_map(|size| size.parse().ok()).collect(),
        scales: Vec::from_iter(cell.scale),
        ports: vec![cell.ports],
        workers: vec![cell.workers],
        smt: vec![cell.smt],
        frequencies_mhz,
        conditions: contest.conditions.clone(),
        containers: vec![cell.container.unwrap_or(false)],
        instances: vec![cell.instances.unwrap_or(1)],
        topologies: vec![cell.topology.clone().unwrap_or(TWO_NODE.into())],
        services: vec![cell.services.unwrap_or(1)],
        functions: vec![cell.functions.unwrap_or(1)],
        methods: methods.cloned().unwrap_or(vec![Method::Mrr]),
        line_rate: line_rates.find(|rate| Some(rate.bits().round() as u64) == cell.line_rate_bps),
    }
}
