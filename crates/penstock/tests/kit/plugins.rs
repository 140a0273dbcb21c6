//! What a stage can do at each point, and what comes of its mistakes.

use serde_json::json;

use crate::{
    common::{
        capture::{PCAP, SECOND},
        example, frames, patch, port,
        process::Folder,
        run::{Ended, Run},
    },
    mend_checksum, read_frames, routed, udp, write_frames,
};

const ROUTER: &str = "
[ports.a]
device = 'pcap:rx=in.pcap,tx=a.pcap'
mac = '02:00:00:00:00:01'
addresses = ['10.0.0.1/24']
[ports.b]
device = 'pcap:tx=b.pcap'
mac = '02:00:00:00:01:01'
addresses = ['10.0.1.1/24']
[tunnels.far]
type = 'ipip'
local = '10.0.1.1'
remote = '10.0.1.2'
[routing]
routes = ['20.0.0.0/8 via 10.0.1.2']
neighbors = ['10.0.1.2 lladdr 02:00:00:00:01:02 dev b']
";

fn wire() -> String {
    patch([("a", "pcap:rx=in.pcap,tx=a.pcap"), ("b", "pcap:tx=b.pcap")]) + &port("c", "pcap:tx=c.pcap")
}

fn run(config: &str, sections: &str, frames: &[Vec<u8>], status: i32) -> (Folder, Ended) {
    let folder = Folder::new();
    write_frames(&folder, "in.pcap", frames);
    let ended = Run::spawn_as(example("probes"), &folder, &format!("{config}\n{sections}")).ends_with(status);
    (folder, ended)
}

fn outputs(folder: &Folder) -> [Vec<Vec<u8>>; 3] {
    ["a.pcap", "b.pcap", "c.pcap"].map(|name| read_frames(folder, name))
}

#[test]
fn stages_go_in_the_order_of_their_points_and_then_of_their_sections() {
    let sections = "[plugins.out]\nappend = [3]\n[plugins.both]\nappend = [1]\n[plugins.in]\nappend = [2]";
    let frames = frames([60, 1514]);
    let (folder, ended) = run(&wire(), sections, &frames, 0);
    assert_eq!(
        outputs(&folder)[1],
        Vec::from_iter(frames.iter().map(|frame| [frame, &[1, 2, 3, 1][..]].concat()))
    );
    assert_eq!(ended.json["plugins"], json!({"in": {"seen": 2}, "both": {"seen": 4}, "out": {"seen": 2}}));
}

#[test]
fn a_frame_goes_where_its_stage_says_and_is_accounted_for() {
    let frames = frames([60, 9000]);
    for (section, wanted) in [
        ("[plugins.in]\nthen = 'drop'", [false; 3]),
        ("[plugins.out]\nthen = 'consume'", [false; 3]),
        ("[plugins.in]\nthen = 'send_back'", [true, false, false]),
        ("[plugins.in]\ncopy_to = 'c'", [false, true, true]),
        ("[plugins.in]\nsend = 'c'", [false, false, true]),
        ("[plugins.out]\nsend = 'c'\ncopy_to = 'a'", [true, false, true]),
        ("[plugins.in]\nthen = 'drop'\nports = ['b']", [false, true, false]),
        ("[plugins.out]\nthen = 'drop'\nports = ['a', 'c']", [false, true, false]),
    ] {
        let (folder, ended) = run(&wire(), section, &frames, 0);
        assert!(
            outputs(&folder) == wanted.map(|gets| if gets { frames.clone() } else { Vec::new() }),
            "{section}"
        );
        ended.assert_drops(if section.ends_with("'drop'") { &[("probed", 2)] } else { &[] });
    }
}

#[test]
fn what_is_sent_from_the_output_does_not_come_round_to_it_again() {
    let config = wire() + "[ports.v]\nparent = 'b'\nvlan = 7\n";
    for (section, count) in
        [("send = 'v'", 1), ("copy_to = 'v'", 2), ("copy_to = 'b'", 2), ("then = 'send_back'", 1)]
    {
        let (folder, ended) = run(&config, &format!("[plugins.out]\n{section}"), &frames([60]), 0);
        assert_eq!(
            (outputs(&folder)[1].len(), &ended.json["plugins"]["out"]["seen"]),
            (count, &json!(1)),
            "{section}"
        );
    }
}

#[test]
fn what_a_stage_held_leaves_at_the_end_by_way_of_the_later_plugins() {
    let sections = "[plugins.out]\nthen = 'hold'\n[plugins.both]\nports = ['b']\nappend = [1]";
    let (folder, _) = run(&wire(), sections, &frames([60]), 0);
    assert_eq!(outputs(&folder)[1], [[&frames([60])[0], &[1][..]].concat()]);
}

#[test]
fn a_copy_is_no_business_of_ipsec() {
    let key = |byte: &str| format!("key = '{}'", byte.repeat(20));
    let config = format!(
        "state_dir = 'state'\n{ROUTER}{}[tunnels.safe]\ntype = 'esp'\nlocal = '10.0.1.1'\nremote = '10.0.1.2'\n\
         cipher = 'aes-gcm'\nprotect = ['ip from 10.0.0.0/24 to any']\n\
         out = {{ spi = 1000, {} }}\nin = {{ spi = 1001, {} }}",
        port("c", "pcap:tx=c.pcap"),
        key("1a"),
        key("2b"),
    );
    let frames = [udp(1, [20, 0, 0, 1], 64)];
    let (folder, _) = run(&config, "[plugins.in]\ncopy_to = 'c'", &frames, 0);
    let [_, far, mirrored] = outputs(&folder);
    assert_eq!((far.iter().filter(|frame| frame[23] == 50).count(), &mirrored[..]), (1, &frames[..]));
}

#[test]
fn a_panic_as_a_stage_is_dropped_is_only_logged() {
    let (_, ended) = run(&wire(), "[plugins.in]\npanic_in = 'drop'", &frames([60]), 0);
    ended.assert_logged(&["plugin `in` panicked: as asked, in drop"]);
}

#[test]
fn before_the_lookup_a_stage_sees_only_sound_ip_and_its_changes_are_checked() {
    let (sound, mut unsound) = (udp(1, [30, 0, 0, 1], 64), udp(2, [30, 0, 0, 1], 64));
    unsound[25] ^= 1;
    let request =
        [&[0xff; 6][..], &sound[6..12], &[8, 6, 0, 1, 8, 0, 6, 4, 0, 1], &sound[6..12], &[10, 0, 0, 2]];
    let arp = [&request.concat()[..], &[0; 6], &[10, 0, 0, 1], &[0; 18]].concat();
    let frames = [sound.clone(), unsound, arp];

    let redirect = "[plugins.lookup]\nwrite = { at = 30, bytes = [20], mend_checksum = true }";
    let (folder, ended) = run(ROUTER, redirect, &frames, 0);
    let mut redirected = sound;
    redirected[30] = 20;
    mend_checksum(&mut redirected);
    assert!(read_frames(&folder, "b.pcap").contains(&routed(&redirected)));
    assert!(read_frames(&folder, "a.pcap").iter().any(|frame| frame[12..14] == [8, 6] && frame[21] == 2));
    assert_eq!(ended.json["plugins"]["lookup"]["seen"], 1);
    ended.assert_drops(&[("ip-bad-checksum", 1)]);

    let (_, ended) = run(ROUTER, "[plugins.lookup]\nwrite = { at = 30, bytes = [20] }", &frames, 0);
    ended.assert_drops(&[("ip-bad-checksum", 2)]);
}

#[test]
fn a_timer_goes_by_the_captures_clock() {
    let folder = Folder::new();
    let times = [0, 500, 1000, 2100].map(|millis| 1_700_000_000 * SECOND + millis * 1_000_000);
    folder.write("in.pcap", PCAP.file(&Vec::from_iter(times.into_iter().zip(frames([60; 4])))));
    Run::spawn_as(example("probes"), &folder, &(wire() + "[plugins.in]\nbeacon = 'c'")).ends_with(0);
    assert_eq!(outputs(&folder)[2], [[0xbe; 60]; 3]);
}

#[test]
fn a_panic_names_its_plugin_and_ends_the_run_in_good_order() {
    for (method, status) in [("process", 1), ("on_timer", 1), ("stage", 1), ("new", 2)] {
        let (folder, ended) =
            run(&wire(), &format!("[plugins.out]\npanic_in = '{method}'"), &frames([60]), status);
        ended.assert_logged(&[&format!("plugin `out` panicked: as asked, in {method}")]);
        if method == "process" {
            ended.assert_drops(&[("plugin-panicked", 1)]);
            assert!(outputs(&folder)[1].is_empty());
        }
    }
}

#[test]
fn a_live_data_plane_outlasts_a_panic_in_show_but_not_in_taking_over() {
    let folder = Folder::new();
    let config = |sections: [&str; 2]| port("a", "memif:a.sock,role=server") + &sections.concat();
    let (first, second) = ("[plugins.in]\npanic_in = 'show'\n", "[plugins.both]\npanic_in = 'take_over'\n");
    let run = Run::spawn_as(example("probes"), &folder, &config([first, second])).when_ready();
    let shown = run.command().args(["show", "plugins", "in"]).output().unwrap();
    assert_eq!(shown.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&shown.stderr).contains("plugin `in` panicked: as asked, in show"));
    assert_eq!(run.show("plugins")[3]["points"], json!(["port-input", "port-output"]));

    folder.write("next.toml", config([second, first]));
    let apply = || {
        let mut command = run.command();
        command.arg("apply").arg(folder.path("next.toml"));
        command
    };
    let changes = apply().arg("--dry-run").output().unwrap().stdout;
    assert!(String::from_utf8_lossy(&changes).contains(r#"in: (after) = "both" (was none)"#));
    apply().output().unwrap();
    run.ends_with(1).assert_logged(&["error: plugin `both` panicked: as asked, in take_over"]);
    assert!(!folder.path("a.sock").exists());
}

#[test]
fn mistakes_in_a_section_come_with_their_lines() {
    let first = ROUTER.lines().count() + 2;
    for (section, line, wanted) in [
        ("[plugins.lokup]", 0, "unknown plugin `lokup`\n  hint: did you mean `lookup`?"),
        ("[plugins.in]\napend = [1]", 1, "unknown key `apend`\n  hint: did you mean `append`?"),
        ("[plugins.in]\n[plugins.in.write]\nat = 1\nbyte = 2", 3, "unknown key `write.byte`"),
        (
            "[plugins.in]\nthen = ''\nappend = [1,\n300]",
            3,
            "`append[1]`: invalid value: integer `300`, expected u8",
        ),
        ("[plugins.in]\nwrite = { at = 1 }", 1, "`write`: missing field `bytes`"),
        ("[plugins.in]\nappend = [nan]", 1, "`append` cannot be nan"),
        ("[plugins.in]\nsend = 'bb'", 0, "unknown port `bb`"),
        ("[plugins.in]\nsend = 'far'", 0, "tunnel `far` carries IP packets"),
        ("[plugins.in]\nports = ['c']", 1, "unknown port `c`"),
        ("[plugins.in]\nports = []", 1, "`ports` is empty"),
        ("[plugins.out]\nports = ['far']", 1, "port `far` carries no Ethernet frames"),
    ] {
        run(ROUTER, section, &[], 2).1.assert_logged(&[&format!(".toml:{}: {wanted}", first + line)]);
    }
    let folder = Folder::new();
    let plain = Run::spawn(&folder, &(port("a", "pcap:tx=a.pcap") + "[plugins.in]")).ends_with(2);
    plain.assert_logged(&["this program has no plugin `in`"]);
}
