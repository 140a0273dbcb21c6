//! The example plugin, as its user meets it on the command line.

use std::process::Command;

use penstock::{Port, Runtime};
use serde_json::{Value, json};

use crate::{
    common::{
        capture::{PCAP, SECOND},
        eventually, example, mirror, patch,
        process::Folder,
        run::Run,
    },
    read_frames, udp,
};

#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{text}");
    text
}

#[test]
fn it_drops_flows_beyond_its_limit_until_others_are_forgotten_and_a_trace_says_so() {
    let folder = Folder::new();
    let frames = [(0, 1), (0, 1), (1, 2), (9, 2)]
        .map(|(second, from)| ((1000 + second) * SECOND, udp(from, [20; 4], 9)));
    folder.write("in.pcap", PCAP.file(&frames));
    let section = "[plugins.flow-counter]\nmax_flows = 1\nidle_seconds = 4";
    folder.write("run.toml", patch([("a", "pcap:rx=in.pcap"), ("b", "pcap:tx=out.pcap")]) + section);
    let text = printed(example("flow-counter").args(["run", "--trace"]).arg(folder.path("run.toml")));
    for wanted in [
        "plugin flow-counter",
        "packet 2 of udp 10.0.0.2:1 > 20.20.20.20:53",
        "too-many-flows",
        "new-flows      2",
    ] {
        assert!(text.contains(wanted), "`{wanted}` is not in:\n{text}");
    }
    assert_eq!(read_frames(&folder, "out.pcap"), [0, 1, 3].map(|n| frames[n].1.clone()));
}

#[test]
fn its_flows_and_counters_are_shown_and_outlast_an_apply_needs_curl() {
    let folder = Folder::new();
    let config = |idle: u32| {
        mirror("a", "memif:a.sock,role=server") + &format!("[plugins.flow-counter]\nidle_seconds = {idle}\n")
    };
    let run = Run::spawn_as(example("flow-counter"), &folder, &config(600)).when_ready();
    let device = format!("memif:{},role=client", folder.path("a.sock").display());
    let (runtime, mut ports) = Runtime::builder().device(device).start().unwrap();
    eventually("a link", || ports.iter_mut().all(Port::is_up).then_some(()));
    let mut bounce = || {
        let (mut sending, mut back) = (Vec::from_iter(runtime.packet(&udp(7, [20; 4], 9))), Vec::new());
        eventually("the frame", || {
            (ports[0].send(&mut sending) < ports[0].receive(&mut back) || !back.is_empty()).then_some(())
        });
    };
    let shown = || {
        let text = printed(run.command().args(["show", "plugins", "flow-counter", "--json"]));
        serde_json::from_str::<Value>(&text).unwrap()["plugins"][0].take()
    };

    bounce();
    folder.write("next.toml", config(900));
    let changes = printed(run.command().arg("apply").arg(folder.path("next.toml")));
    assert!(changes.contains("flow-counter: idle_seconds = 900 (was 600)"), "{changes}");
    bounce();
    let row = json!({"flow": "udp 10.0.0.2:7 > 20.20.20.20:53", "packets": 2, "bytes": 120});
    let table = json!({"columns": ["flow", "packets", "bytes"], "rows": [row]});
    let wanted = json!({"name": "flow-counter", "points": ["port-input"], "used": true, "counters": {"new-flows": 1}, "table": table});
    assert_eq!(shown(), wanted);
    let text = printed(run.command().args(["show", "plugins", "flow-counter"]));
    assert!(text.ends_with("udp 10.0.0.2:7 > 20.20.20.20:53        2    120\n"), "{text}");
    assert!(printed(run.command().args(["show", "stages"])).contains("plugin flow-counter"));

    folder.write("shown.toml", printed(run.command().args(["show", "config"])));
    assert!(printed(run.command().arg("apply").arg(folder.path("shown.toml"))).contains("No change."));
    printed(run.command().args(["clear", "counters"]));
    assert_eq!(shown()["counters"], json!({"new-flows": 0}));
    let metrics = printed(
        Command::new("curl").args(["-s", "http://localhost/metrics", "--unix-socket"]).arg(run.control()),
    );
    assert!(
        metrics.contains("penstock_plugin_count_total{plugin=\"flow-counter\",counter=\"new-flows\"} 1\n")
    );

    folder.write("next.toml", mirror("a", "memif:a.sock,role=server"));
    printed(run.command().arg("apply").arg(folder.path("next.toml")));
    assert_eq!(shown(), json!({"name": "flow-counter", "points": [], "used": false, "counters": {}}));
    run.stop();
}

#[test]
fn bench_measures_it_beside_the_plain_data_plane_needs_two_cpus() {
    let folder = Folder::new();
    let bench = |sections: &str| {
        folder.write("plugins.toml", sections);
        let mut command = example("flow-counter");
        command.args([
            "bench",
            "patch",
            "--method",
            "mrr",
            "--trials",
            "2",
            "--duration",
            "20ms",
            "--json",
            "--plugins",
        ]);
        command.arg(folder.path("plugins.toml")).arg("--db").arg(folder.path("results.db")).output().unwrap()
    };
    let output = bench("# It's quoted.\n[plugins.flow-counter]\nmax_flows = 100_000");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let results = serde_json::from_slice::<Value>(&output.stdout).unwrap()["results"].take();
    assert_eq!([&results[0]["device"], &results[1]["device"]], ["penstock", "plugins"]);
    assert!(results[1]["mpps"].as_f64().unwrap() > 0.0);

    for (sections, wanted) in
        [("[plugins.flow-counter]\nmax_flow = 1", "plugins.toml:2: unknown key"), ("", "names no plugin")]
    {
        let output = bench(sections);
        assert!(output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains(wanted));
    }
}
