//! Generators and devices on other machines.

use std::{fs, net::TcpStream, process::Child};

use crate::{
    BRIEFLY,
    desk::{Desk, column, eventually, finish, signal},
    functions::is_measured,
};

const TOKEN: &str = "a-token-that-is-long-enough-for-a-node";

/// A node on loopback, which is killed with this.
struct Node {
    process: Child,
    url: String,
    log: std::path::PathBuf,
}

impl Node {
    fn start(desk: &Desk, name: &str, ports: &[String]) -> Self {
        fs::write(desk.path("token"), TOKEN).unwrap();
        let (log, allowed) =
            (desk.path(name), String::from_iter(ports.iter().map(|it| format!(" --allow {it}"))));
        let mut command = desk.command(&format!("node --listen 0 --token-file token{allowed}"));
        let process = command.stderr(fs::File::create(&log).unwrap()).spawn().unwrap();
        let url = eventually(|| {
            let log = fs::read_to_string(&log).ok()?;
            Some(log.split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
        });
        Self { process, url, log }
    }

    fn way(&self) -> String {
        format!("url = '{}', token_file = 'token'", self.url)
    }

    fn await_log(&self, text: &str) {
        eventually(|| fs::read_to_string(&self.log).unwrap().contains(text).then_some(()));
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn ports(desk: &Desk, role: &str) -> [String; 2] {
    [0, 1].map(|id| format!("memif:{},id={id},role={role}", desk.path("link.sock").display()))
}

/// Writes a suite whose generator and device are reached in those ways.
fn describe(desk: &Desk, test: &str, [generator, device]: [&str; 2]) {
    let [theirs, its] = ["server", "client"].map(|role| ports(desk, role));
    let suite = format!(
        "{test}\ntopologies = 'rack'\noversubscribe = true\n[topology.rack]\n\
         generator = {{ {generator}, ports = {theirs:?} }}\ndevices = [{{ {device}, ports = {its:?} }}]"
    );
    fs::write(desk.path("suite.toml"), suite).unwrap();
}

fn two_nodes(test: &str) -> (Desk, [Node; 2]) {
    let desk = Desk::new();
    let nodes = ["server", "client"].map(|role| Node::start(&desk, role, &ports(&desk, role)));
    describe(&desk, test, [&nodes[0].way(), &nodes[1].way()]);
    (desk, nodes)
}

/// Has the second trial of an hour's length begin.
fn in_a_long_trial() -> (Desk, [Node; 2], Child) {
    let (desk, nodes) = two_nodes(
        "workloads = 'patch'\nmethods = ['mrr', 'binary']\nline_rate = '10Mbps'\n\
         method = { mrr = { trials = 1, duration = '20ms' }, binary = { duration = '1h' } }",
    );
    let bench = desk.start("bench suite.toml --json");
    eventually(|| desk.stored()?.measurements.get(1)?.max_load);
    (desk, nodes, bench)
}

#[test]
fn ipsec_runs_between_three_machines_that_are_reached_by_tls_needs_namespaces_needs_openssl() {
    let node = |n| {
        format!(
            "{{ url = 'https://192.0.2.{n}:9400', token_file = 'token', ports = ['packet:near', 'packet:far'] }}"
        )
    };
    let mut desk = Desk::with_suite(&format!(
        "workloads = 'ipsec-gcm'\nscales = 4\nsizes = 'imix'\ntopologies = 'rack'\nmethods = ['mrr', 'latency']\n\
         line_rate = '20Mbps'\n[topology.rack]\ngenerator = {}\ndevices = [{}, {}]",
        node(1),
        node(2),
        node(3)
    ));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/three_machines.sh");
    desk.wrapper = format!("unshare -Urnmpf --kill-child --mount-proc sh {script}");
    let command = "bench suite.toml --oversubscribe --trials 2 --duration 100ms --json";
    let rows = desk.run(command).expect(0, "stored").rows();
    assert!(is_measured(&rows[0]) && rows[0]["topology"] == "rack", "{rows:?}");
    assert!(rows[1]["latency"]["points"][0]["frames"].as_u64() > Some(0), "{rows:?}");
    let configuration = desk.stored().unwrap().measurements.swap_remove(0).configuration;
    assert!(configuration.contains("192.0.2.3") && configuration.contains("spi"), "{configuration}");
    let between: u64 = fs::read_to_string(desk.path("between")).unwrap().trim().parse().unwrap();
    assert!(between > 1000, "{between}");
}

#[test]
fn a_prefix_leads_to_a_node_for_frames_transactions_and_changes() {
    let (desk, way) = (Desk::new(), "prefix = 'env -u PENSTOCK_DB', program = '$PENSTOCK'");
    let test = "workloads = ['ip4', 'nat44-tcp-cps']\nscales = 126\nmethods = ['binary', 'reconfigure']\n\
                line_rate = '2Mbps'";
    describe(&desk, test, [way; 2]);
    let rows = desk.run("bench suite.toml --json --trials 2 --duration 100ms").expect(0, "stored").rows();
    assert!(is_measured(&rows[0]) && rows[1]["blocked"]["added"] == "routes", "{rows:?}");
    assert!(rows[2]["service_rate"]["value"].as_f64() > Some(0.0) && desk.is_clear(), "{rows:?}");

    describe(&desk, "workloads = 'patch'", [way, "prefix = 'sh -c \"echo no route to host >&2\"'"]);
    desk.run("bench suite.toml").expect(1, "did not start").expect(1, "| no route to host");
}

#[test]
fn a_lost_node_is_an_error_and_never_loss() {
    for (lost, role) in ["the generator's node", "the device's node"].into_iter().enumerate() {
        let (desk, nodes, bench) = in_a_long_trial();
        signal("KILL", nodes[lost].process.id());
        let rows = finish(bench).expect(1, "1 of 2 results failed").rows();
        let error = column(&rows, "error")[1];
        assert!(
            error.starts_with(role) && error.contains("is lost") && rows[1]["mpps"].is_null(),
            "{rows:?}"
        );
        assert_eq!(desk.stored().unwrap().measurements[1].trials, []);
        eventually(|| desk.data_planes().is_empty().then_some(()));
    }
}

#[test]
fn nodes_stop_for_a_controller_that_dies_or_falls_silent_and_serve_the_next() {
    for fate in ["KILL", "STOP"] {
        let (desk, nodes, mut bench) = in_a_long_trial();
        desk.run("bench suite.toml --db other.db").expect(1, "busy with another `bench`");
        signal(fate, bench.id());
        nodes.iter().for_each(|node| node.await_log("its work has been stopped"));
        eventually(|| desk.is_clear().then_some(()));
        bench.kill().and_then(|()| bench.wait()).unwrap();
        // Only a generator that has stopped has given up its ports.
        let rows = desk.run(&format!("bench suite.toml --json {BRIEFLY}")).expect(0, "stored").rows();
        assert!(is_measured(&rows[0]), "{rows:?}");
    }
}

#[test]
fn a_node_serves_only_its_token_and_opens_only_what_it_was_allowed() {
    let (desk, nodes) = two_nodes("workloads = 'patch'");
    describe(&desk, "workloads = 'patch'", [&nodes[1].way(), &nodes[0].way()]);
    desk.run("bench suite.toml").expect(1, "may not open memif:");
    assert!(!desk.path("link.sock").exists());
    fs::write(desk.path("token"), TOKEN.to_uppercase()).unwrap();
    desk.run("bench suite.toml").expect(1, "the token is missing or wrong");
    drop(nodes);
    desk.run("bench suite.toml --topology two-node --dry-run").expect(0, "no test runs on topology `rack`");
    desk.run("bench suite.toml").expect(1, "nothing listens there");
    for (arguments, wanted) in [
        ("--listen 0 --token-file token", "--allow"),
        ("--listen 0 --allow packet:x", "needs a token"),
        ("--listen 192.0.2.1:9400 --allow packet:x --token-file token", "needs a token and TLS"),
    ] {
        desk.run(&format!("node {arguments}")).expect(2, wanted);
    }
}

#[test]
fn idle_connections_neither_keep_a_controller_out_nor_a_node_alive() {
    let (desk, mut nodes) = two_nodes("workloads = 'patch'");
    let address = nodes[0].url.strip_prefix("http://").unwrap();
    let _idle = Vec::from_iter((0..100).map(|_| TcpStream::connect(address).unwrap()));
    desk.run(&format!("bench suite.toml {BRIEFLY}")).expect(0, "stored");
    signal("TERM", nodes[0].process.id());
    assert!(nodes[0].process.wait().unwrap().success());
}
