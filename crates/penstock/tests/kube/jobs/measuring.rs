//! What is measured when all goes well.

use serde_json::Value;

use super::rig::{Desk, Rig, expect, rows, text};

#[track_caller]
fn assert_measured(rows: &[Value], count: usize) {
    assert!(rows.len() == count && rows.iter().all(|row| row["mpps"].as_f64() > Some(0.0)), "{rows:#?}");
}

/// Each pod as its role, its class and the CPU that it asks for.
fn shapes(desk: &Desk) -> Vec<String> {
    let shape = |pod: &Value| {
        let container = &pod["spec"]["containers"][0];
        let parts =
            [&container["name"], &pod["status"]["qosClass"], &container["resources"]["requests"]["cpu"]];
        parts.map(text).join(" ")
    };
    let mut shapes = Vec::from_iter(desk.pods().iter().map(shape));
    shapes.sort();
    shapes
}

pub fn each_node_gets_a_run(rig: &Rig) {
    let desk = rig.desk("plain", &["large", "small", "cordoned"]);
    let suite = "[[tests]]\nworkloads = 'ip6'\nscales = 100\nline_rate = '10Gbps'\n[[tests]]\nworkloads = 'patch'\nworkers = 8";
    desk.folder.write("suite.toml", suite);
    let plan = expect(desk.bench("suite.toml --dry-run"), 0, "plain-cordoned is left out, as it is cordoned");
    let jobs = Vec::from_iter(
        plan["plan"].as_array().unwrap().iter().map(|it| (text(&it["node"]), it["jobs"] == 1)),
    );
    assert_eq!(
        jobs,
        [("plain-large", true), ("plain-large", false), ("plain-small", true), ("plain-small", false)]
    );
    assert!(desk.pods().is_empty() && !desk.folder.path("results.db").exists());

    let document = expect(desk.bench("suite.toml"), 0, "`penstock report 1 --nodes --db");
    for fate in ["large", "small"] {
        assert_measured(&rows(&document, fate)[..1], 1);
        assert!(text(&rows(&document, fate)[1]["skipped"]).contains("need 9 CPUs"));
    }
    assert_eq!(shapes(&desk), ["measure Guaranteed 1", "measure Guaranteed 2"]);
    desk.assert_clear();
    let calls = rig.cluster.lock().unwrap().calls_of("default", "bench");
    let calls =
        Vec::from_iter(calls.iter().filter(|call| call["verb"] != "watch").map(|call| &call["requestURI"]));
    assert_eq!(calls.len(), 3 + 5 + 2 * 3, "{calls:#?}");

    let exported = expect(desk.start("export 2"), 0, "");
    let run = &exported["runs"][0];
    assert!(run["environment"]["host"] == "plain-small" && run["environment"]["kernel"].is_string());
    assert_eq!(run["measurements"][0]["trials"].as_array().unwrap().len(), 2);
    let report = expect(desk.start("report 1 --nodes --format markdown"), 0, "");
    assert!(text(&report["text"]).contains("| plain-large | plain-small |"), "{report}");
    expect(desk.start("report --nodes"), 0, "wrote");
    let page = String::from_utf8(desk.folder.read("penstock-report.html")).unwrap();
    assert!(page.contains("id=\"nodes\"") && page.contains("run 1 on plain-large"));
}

pub fn a_generator_serves_from_another_node(rig: &Rig) {
    let desk = rig.desk("apart", &["device", "generator"]);
    let socket = desk.folder.path("link.sock");
    let ports =
        |role| format!("{:?}", [0, 1].map(|id| format!("memif:{},id={id},role={role}", socket.display())));
    let (generator, device) = (ports("server"), ports("client"));
    let topology = format!("generator.ports = {generator}\ndevices = [{{ ports = {device} }}]");
    desk.folder
        .write("two.toml", format!("workloads = 'patch'\ntopologies = 'rack'\n[topology.rack]\n{topology}"));
    let document = expect(
        desk.bench("two.toml --oversubscribe --nodes fate=device --generator-nodes fate=generator"),
        0,
        "",
    );
    assert_measured(rows(&document, "device"), 1);
    let nodes = Vec::from_iter(desk.pods().iter().map(|pod| pod["spec"]["nodeName"].clone()));
    assert_eq!(nodes, ["apart-generator", "apart-device"]);
    let log = rig.folder.read(text(&desk.pods()[0]["metadata"]["name"]));
    assert!(String::from_utf8(log).unwrap().contains("a controller has come"));
    desk.assert_clear();
}

pub fn functions_are_pods(rig: &Rig) {
    let desk = rig.desk("density", &["large"]);
    let document = expect(desk.bench("chain --functions 2 --oversubscribe"), 0, "");
    assert_measured(rows(&document, "large"), 1);
    assert_eq!(
        shapes(&desk),
        ["function-0 Burstable 10m", "function-1 Burstable 10m", "measure Guaranteed 2"]
    );
    desk.assert_clear();
}

pub fn devices_and_neighbours_are_pods(rig: &Rig) {
    let desk = rig.desk("isolation", &["large"]);
    let suite = "conditions = 'isolated'
        [[tests]]\nworkloads = 'patch'\nconditions = ['isolated', 'isolated-noisy']
        [[tests]]\nworkloads = 'patch'\nconditions = 'shared'\ninstances = 2
        [[tests]]\nworkloads = ['patch', 'tcp']\ncabling = 'veth-packet'";
    desk.folder.write("study.toml", suite);
    let document = expect(desk.bench("study.toml --oversubscribe"), 0, "");
    let (forwarded, on_veths) = rows(&document, "large").split_at(3);
    assert_measured(forwarded, 3);
    // Only root's pods are privileged here.
    match rustix::process::geteuid().is_root() {
        true => assert_measured(on_veths, 2),
        false => assert!(on_veths.iter().all(|row| text(&row["skipped"]).contains("namespace"))),
    }
    for row in forwarded {
        // This kubelet has no CPU manager, and the rows must not hide that.
        let is_warned = row["caveats"].to_string().contains("was not isolated");
        assert_eq!(is_warned, row["condition"] != "shared");
        assert!(row["container"] == true && row["core_share"].as_f64() > Some(0.0), "{row}");
    }
    let mut shapes = shapes(&desk);
    shapes.dedup();
    let wanted = [
        "device-0 Guaranteed 1",
        "device-0 Guaranteed 1500m",
        "device-1 Guaranteed 1",
        "device-1 Guaranteed 1500m",
        "measure Guaranteed 1",
        "measure Guaranteed 2",
        "neighbour-1 Burstable 500m",
    ];
    assert_eq!(shapes, wanted);
    desk.assert_clear();
    assert_eq!(rig.folder.path("host").read_dir().unwrap().count(), 0);
}
