use penstock_packet::flow::{Action, Addresses, FlowRule, Masked};

use super::{syntax::read_rule, *};
use crate::config::{
    Config,
    tests::{assert_refused, load_files},
};

/// Two lines, ending within the port's table.
const PORT: &str = "[ports.a]\ndevice = 'memif:@a,queues=2'\n";

fn with_file(rules: impl AsRef<[u8]>) -> Result<Config, String> {
    let keys = "flow_rule_files = ['r.txt']\nflow_rules = ['drop ip from any to any']";
    load_files(format!("patches.a.ports = ['a', 'a']\n{PORT}{keys}"), rules)
}

/// A configuration's line for two workers, and their CPUs.
fn two_workers() -> (String, [usize; 2]) {
    let cpus: Vec<_> = penstock_host::allowed_cpus().unwrap().iter().collect();
    (format!("workers = '{},{}'\n", cpus[0], cpus[1]), [cpus[0], cpus[1]])
}

#[test]
fn a_rule_is_read_into_its_masks() {
    let rule = FlowRule {
        addresses: Addresses::V4([Masked::new(10 << 24, 0xff00_0000), Masked::new(1, 0x0100_0001)]),
        protocol: Some(17),
        ports: [Masked::new(1024, 0xfc00), Masked::new(53, 0xffff)],
        by_signature: true,
        action: Action::Queue(1),
    };
    let text = "queue 1 udp from 10.0.0.0/8 port 1024-2047 to 0.0.0.1/1.0.0.1 port 53 signature";
    assert_eq!((read_rule(text), write_flow_rule(&rule)), (Ok(rule), text.into()));
}

#[test]
fn a_written_rule_reads_back() {
    for (text, written) in [
        ("drop ip from any to any", None),
        ("drop 0 from any to 0.0.0.0/0", None),
        ("drop icmpv6 from 2001:db8::/32 to any", None),
        ("queue 7 sctp from any port 0 to ::1/::ff port 0x1/0x1", None),
        (
            "drop 6 from ::/0 port 0-65535 to ::/0 port 256/0xff00",
            Some("drop tcp from any to ::/0 port 256-511"),
        ),
        ("drop\tip  from 10.0.0.0/255.0.0.0 to 1.2.3.4/32", Some("drop ip from 10.0.0.0/8 to 1.2.3.4")),
    ] {
        let rule = read_rule(text).unwrap();
        assert_eq!(write_flow_rule(&rule), written.unwrap_or(text));
        assert_eq!(read_rule(&write_flow_rule(&rule)), Ok(rule));
    }
}

#[test]
fn a_files_rules_follow_the_list() {
    let file =
        b"\xef\xbb\xbf# caf\xe9\r\n\r\n queue 1 udp from any to any # DNS\r\nqueue 0 tcp from any to any";
    let config = with_file(file).unwrap();
    let actions: Vec<_> =
        config.settings.ports[0].steering.flow_rules.iter().map(|rule| rule.action).collect();
    assert_eq!((actions, config.warnings), (vec![Action::Drop, Action::Queue(1), Action::Queue(0)], vec![]));
}

#[test]
fn a_bad_rule_has_a_line_and_a_hint() {
    for (rule, wanted) in [
        ("deny ip from any to any", "unknown action `deny`"),
        ("queue udp from any to any", "`queue` cannot be `udp`"),
        ("queue 2 ip from any to any", "there is no queue 2…the last is 1…the device's `queues`"),
        ("drop", "the rule has no protocol"),
        ("drop from any to any", "the rule has no protocol"),
        ("drop upd from any to any", "unknown protocol `upd`…udp"),
        ("drop 256 from any to any", "`256` is not a protocol"),
        ("drop ip to any", "`to` stands where `from` should"),
        ("drop ip from any", "the rule has no `to`"),
        ("drop ip from any to", "nothing follows `to`"),
        ("drop ip from any to any port 53", "only tcp, udp and sctp have ports"),
        ("drop ip from 10.0.0.1/8 to any", "…outside its mask…write 10.0.0.0/8, or 10.0.0.1"),
        ("drop ip from 10.0.0.0/ff:: to any", "…a mask of the other family"),
        ("drop ip from 10.0.0.1 to ::1", "the two addresses are of different families"),
        ("drop udp from any to any port 65536", "`port` cannot be `65536`"),
        ("drop udp from any to any port 9-8", "`port` cannot be `9-8`"),
        ("drop udp from any to any port 3/1", "`port` cannot be `3/1`"),
        (
            "drop udp from any to any port 8191-65535",
            "no one mask…8191, 8192-16383, 16384-32767, 32768-65535",
        ),
        ("drop udp from any to any signature port 1", "`port` comes after the end of the rule"),
    ] {
        assert_refused(with_file(format!("# first\n{rule}\n")), &format!("r.txt:2: {wanted}"));
    }
}

#[test]
fn many_masks_draw_one_warning() {
    let rules: String = (0..=128).map(|length| format!("drop ip from ::/{length} to any\n")).collect();
    let warnings = with_file(rules).unwrap().warnings;
    assert_eq!(Vec::from_iter(warnings.iter().map(|warning| warning.line)), [Some(101)]);
}

#[test]
fn a_rules_queue_is_a_worker_where_software_spreads_needs_two_cpus() {
    let to_queue = |top: &str, keys: &str, queue: usize| {
        load_files(format!("{top}{PORT}{keys}flow_rules = ['queue {queue} ip from any to any']"), "")
    };
    let (workers, _) = two_workers();
    assert_refused(to_queue("", "rss = true\n", 1), "p.toml:4: there is no queue 1…RSS is in software");
    assert!(to_queue(&workers, "rss = true\n", 1).is_ok());
    assert_refused(to_queue(&(workers + "model = 'pipeline'\n"), "", 1), "there is no queue 1…`io_workers`");
}

#[test]
fn a_pipeline_needs_workers_of_both_kinds_needs_two_cpus() {
    let (workers, [first, second]) = two_workers();
    let load = |keys: String| load_files(format!("{workers}{keys}\n{PORT}"), "");
    let with_io = |cpus: String| load(format!("model = 'pipeline'\nio_workers = '{cpus}'"));
    let pipeline = |cpu: usize| Model::Pipeline { io_workers: [cpu].into_iter().collect() };
    assert_eq!(load("model = 'pipeline'".into()).unwrap().settings.model, pipeline(first));
    assert_eq!(with_io(second.to_string()).unwrap().settings.model, pipeline(second));
    assert_refused(with_io(format!("{first},{second}")), "p.toml:3: `io_workers` leaves no worker");
    assert_refused(with_io((second + 1).to_string()), "p.toml:3: no worker runs on CPU");
    assert_refused(load("io_workers = '0'".into()), "p.toml:2: only a pipeline has `io_workers`");
    assert_refused(load("model = 'pipelined'".into()), "p.toml:2: unknown model `pipelined`");
    assert_refused(load_files(format!("model = 'pipeline'\n{PORT}"), ""), "p.toml:1: a pipeline needs two");
}

#[test]
fn only_a_device_is_steered() {
    let text = format!("{PORT}[ports.v]\nparent = 'a'\nvlan = 5\nrss = true");
    assert_refused(load_files(text, ""), "p.toml:6: port `v` has no device, so it cannot have `rss`");
}
