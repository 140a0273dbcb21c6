//! A hundred nodes whose Jobs end at once, behind an API server that only counts and answers.

use std::{
    collections::{HashMap, HashSet},
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::{Arc, Mutex},
    thread,
    time::Instant,
};

use penstock_results::{Cell, Measurement, Row, Run, Trial};
use serde_json::{Value, json};

use super::rig::{PENSTOCK, expect, text};
use crate::common::process::{Folder, Process};

const NODES: usize = 100;

#[derive(Default)]
struct World {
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
            ("GET", "nodes") => return list((0..NODES).map(node).collect()),
            ("GET", "log") => return self.logs[path.rsplit('/').nth(1).unwrap()].clone(),
            ("POST", "jobs") if !query.contains("dryRun") => self.run(&serde_json::from_slice(body).unwrap()),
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
        self.logs.insert(text(&metadata["name"]).into(), log);
        (pod["metadata"]["name"], pod["metadata"]["resourceVersion"]) =
            (metadata["name"].clone(), json!("2"));
        pod["status"] = json!({"phase": "Succeeded"});
        self.news += &format!("{}\n", json!({"type": "ADDED", "object": pod}));
    }

    /// No Job ends until every node has one, which shows that they work at once.
    fn tell(&mut self) {
        if let Some(watcher) = self.watcher.as_mut().filter(|_| self.most_busy == NODES) {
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

/// The API calls of a suite of so many `cells`, and the rows that it stored, which must all differ.
fn calls_and_rows(cells: usize, options: &[&str]) -> (usize, usize) {
    let (listener, world) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(World::default())));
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
    let mut command = Command::new(PENSTOCK);
    command.args(["bench", "suite.toml", "--kube", "--json", "--db", "results.db"]).args(options);
    let started = Instant::now();
    let document =
        expect(Process::spawn(command.current_dir(folder.root()).env("KUBECONFIG", "kubeconfig")), 0, "");
    println!("{cells} cells {options:?}: {:?}", started.elapsed());
    let runs = document["runs"].as_array().unwrap().iter();
    let rows = runs.flat_map(|run| run["results"].as_array().unwrap().iter().map(move |row| (run, row)));
    let rows = Vec::from_iter(
        rows.map(|(run, row)| (text(&row["size"]), options.is_empty().then(|| text(&run["node"])))),
    );
    let world = world.lock().unwrap();
    assert!(world.busy.is_empty() && HashSet::<_>::from_iter(&rows).len() == rows.len());
    (world.calls, rows.len())
}

#[test]
fn a_cell_takes_three_calls_however_many_cells_and_nodes_there_are() {
    assert_eq!(calls_and_rows(250, &["--spread"]), (5 + 3 * 250, 250));
    assert_eq!(calls_and_rows(1000, &["--spread"]), (5 + 3 * 1000, 1000));
    assert_eq!(calls_and_rows(10, &[]), (5 + 3 * 1000, 1000));
}
