//! Nodes whose Jobs end at once, behind an API server that only counts and answers.

use std::{
    collections::{HashMap, HashSet},
    io::{self, BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, SocketAddrV4, TcpListener, TcpStream},
    process::Command,
    sync::{Arc, Mutex},
    thread,
    time::Instant,
};

use penstock_results::{Cell, Measurement, Row, Run, Trial};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::rig::{PENSTOCK, expect, text};
use crate::common::{
    eventually,
    process::{Folder, Process},
};

#[derive(Default)]
struct World {
    nodes: usize,
    /// A node whose pods all fail.
    broken: &'static str,
    /// Whether no Job is seen to end.
    is_held: bool,
    /// All but watches, of which there is one a minute.
    calls: usize,
    watcher: Option<TcpStream>,
    /// What the watcher has not been told yet.
    news: String,
    /// Each pod's log.
    logs: HashMap<String, String>,
    /// The node of each attempt whose Job is there.
    busy: HashMap<String, String>,
    most_busy: usize,
}

impl World {
    fn answer(&mut self, method: &str, target: &str, body: &[u8]) -> String {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let list =
            |items: Vec<Value>| json!({"metadata": {"resourceVersion": "1"}, "items": items}).to_string();
        let node =
            |at| json!({"metadata": {"name": format!("n{at:03}")}, "status": {"allocatable": {"cpu": "8"}}});
        self.calls += 1;
        match (method, path.rsplit('/').next().unwrap()) {
            ("GET", "nodes") => return list((0..self.nodes).map(node).collect()),
            ("GET", "log") => return self.logs[path.rsplit('/').nth(1).unwrap()].clone(),
            ("POST", "jobs") if !query.contains("dryRun") => self.run(&serde_json::from_slice(body).unwrap()),
            ("DELETE", "jobs") if !query.contains("attempt") => self.busy.clear(),
            ("DELETE", "jobs") => drop(self.busy.remove(query.rsplit("%3D").next().unwrap()).unwrap()),
            _ => {}
        }
        list(Vec::new())
    }

    fn run(&mut self, job: &Value) {
        let (mut pod, metadata) = (job["spec"]["template"].clone(), &job["metadata"]);
        let node = text(&metadata["annotations"]["penstock/node"]);
        assert!(self.busy.values().all(|other| other != node));
        self.busy.insert(text(&metadata["labels"]["penstock/attempt"]).into(), node.into());
        self.most_busy = self.most_busy.max(self.busy.len());
        let suite = text(&pod["spec"]["containers"][0]["env"][0]["value"]);
        let size = suite.split_once("sizes = [").and_then(|(_, rest)| rest.split(']').next()).map(Into::into);
        let (workload, device, cabling) = ("patch".into(), "penstock".into(), Some("memif".into()));
        let cell = Cell { workload, device, size, ports: 2, workers: 1, cabling, ..Cell::default() };
        let results =
            vec![Row { cell: cell.clone(), method: "mrr".into(), mpps: Some(1.0), ..Row::default() }];
        let trials = vec![Trial::default(); 10];
        let measurements =
            vec![Measurement { cell, method: "mrr".into(), trials, results, ..Measurement::default() }];
        let log = format!("penstock-result: {}\n", json!(Run { measurements, ..Run::default() }));
        self.logs
            .insert(text(&metadata["name"]).into(), if node == self.broken { String::new() } else { log });
        (pod["metadata"]["name"], pod["metadata"]["resourceVersion"]) =
            (metadata["name"].clone(), json!("2"));
        pod["status"] = match node == self.broken {
            true => json!({"phase": "Failed", "reason": "Evicted"}),
            false => json!({"phase": "Succeeded"}),
        };
        self.news += &format!("{}\n", json!({"type": "ADDED", "object": pod}));
    }

    /// No Job ends until every node has one, which shows that they work at once.
    fn tell(&mut self) {
        if let Some(watcher) = self.watcher.as_mut().filter(|_| self.most_busy >= self.nodes && !self.is_held)
        {
            let _ = watcher.write_all(std::mem::take(&mut self.news).as_bytes());
        }
    }
}

fn converse(mut stream: TcpStream, world: &Mutex<World>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream.try_clone()?);
    loop {
        let head =
            Vec::from_iter((&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
        let Some(request) = head.first() else { return Ok(()) };
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let (words, mut body) = (Vec::from_iter(request.split(' ')), vec![0; length.unwrap_or(0)]);
        reader.read_exact(&mut body)?;
        let mut world = world.lock().unwrap();
        if words[1].contains("watch=true") {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            world.watcher = Some(stream.try_clone()?);
        } else {
            let answer = world.answer(words[0], words[1], &body);
            stream.write_all(
                format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{answer}", answer.len()).as_bytes(),
            )?;
        }
        world.tell();
    }
}

/// Serves `world`, and makes a folder with its kubeconfig and a suite of so many `cells`.
fn simulate(world: World, cells: usize) -> (Folder, Arc<Mutex<World>>) {
    let (listener, world) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(world)));
    let (server, shared) = (format!("http://{}", listener.local_addr().unwrap()), world.clone());
    thread::spawn(move || {
        for (stream, world) in listener.incoming().flatten().zip(std::iter::repeat(shared)) {
            thread::spawn(move || converse(stream, &world));
        }
    });
    let folder = Folder::new();
    let config = json!({
        "current-context": "it", "clusters": [{"name": "it", "cluster": {"server": server}}],
        "contexts": [{"name": "it", "context": {"cluster": "it"}}],
    });
    folder.write("kubeconfig", config.to_string());
    folder.write("suite.toml", format!("workloads = 'patch'\nsizes = {:?}", Vec::from_iter(64..64 + cells)));
    (folder, world)
}

fn bench(folder: &Folder, options: &str) -> Process {
    let mut command = Command::new(PENSTOCK);
    command.args(["bench", "--json", "--db", "results.db"]).args(options.split_whitespace());
    Process::spawn(command.current_dir(folder.root()).env("KUBECONFIG", "kubeconfig"))
}

/// The node and size of each row, which must have a figure.
fn measured(document: &Value) -> Vec<(&str, &str)> {
    let runs = document["runs"].as_array().unwrap().iter();
    let rows = runs.flat_map(|run| run["results"].as_array().unwrap().iter().map(move |row| (run, row)));
    let rows = rows.inspect(|(_, row)| assert_eq!(row["mpps"], 1.0, "{row}"));
    rows.map(|(run, row)| (text(&run["node"]), text(&row["size"]))).collect()
}

/// The API calls of a suite of so many `cells` on 100 nodes, and the rows that it stored, which must all differ.
fn calls_and_rows(cells: usize, options: &str) -> (usize, usize) {
    let (folder, world) = simulate(World { nodes: 100, ..World::default() }, cells);
    let started = Instant::now();
    let document = expect(bench(&folder, &format!("suite.toml --kube {options}")), 0, "");
    println!("{cells} cells {options}: {:?}", started.elapsed());
    let rows = measured(&document);
    let different = HashSet::<_>::from_iter(rows.iter().map(|it| (options.is_empty().then_some(it.0), it.1)));
    let world = world.lock().unwrap();
    assert!(world.busy.is_empty() && different.len() == rows.len());
    (world.calls, rows.len())
}

#[track_caller]
fn assert_each_size_once_on(node: &str, document: &Value) {
    let mut rows = measured(document);
    rows.sort_unstable();
    let sizes = Vec::from_iter((64..94).map(|size| size.to_string()));
    assert_eq!(rows, Vec::from_iter(sizes.iter().map(|size| (node, &**size))));
}

#[test]
fn a_spread_hands_the_cells_that_fail_on_one_node_to_another() {
    let (folder, world) = simulate(World { nodes: 2, broken: "n000", ..World::default() }, 30);
    let document = expect(bench(&folder, "suite.toml --kube --spread"), 0, "Evicted");
    assert_each_size_once_on("n001", &document);
    assert!(world.lock().unwrap().busy.is_empty());
}

#[test]
fn a_spread_is_resumed_to_its_end_without_a_node_that_is_gone() {
    let (folder, world) = simulate(World { nodes: 2, is_held: true, ..World::default() }, 30);
    let first = bench(&folder, "suite.toml --kube --spread");
    eventually("a Job on each node", || (world.lock().unwrap().busy.len() == 2).then_some(()));
    first.signal(Signal::INT);
    expect(first, 1, "interrupted");
    *world.lock().unwrap() = World { nodes: 1, ..World::default() };
    assert_each_size_once_on("n000", &expect(bench(&folder, "--resume"), 0, "n001 cannot take a pod now"));
    expect(bench(&folder, "--resume"), 2, "it is finished on every node");
}

#[test]
fn an_api_server_that_is_not_there_is_named() {
    let (folder, _) = simulate(World::default(), 1);
    // The port is ours, so nobody else listens on it.
    let socket =
        rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::STREAM, None).unwrap();
    rustix::net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = SocketAddrV4::try_from(rustix::net::getsockname(&socket).unwrap()).unwrap();
    let mut config: Value = serde_json::from_slice(&folder.read("kubeconfig")).unwrap();
    config["clusters"][0]["cluster"]["server"] = format!("http://{address}").into();
    folder.write("kubeconfig", config.to_string());
    expect(bench(&folder, "suite.toml --kube"), 1, &format!("cannot reach the API server at {address}"));
}

#[test]
fn a_cell_takes_three_calls_however_many_cells_and_nodes_there_are() {
    assert_eq!(calls_and_rows(250, "--spread"), (5 + 3 * 250, 250));
    assert_eq!(calls_and_rows(1000, "--spread"), (5 + 3 * 1000, 1000));
    assert_eq!(calls_and_rows(10, ""), (5 + 3 * 1000, 1000));
}
