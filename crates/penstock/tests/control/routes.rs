//! `route` and `show routes`.

use std::net::Ipv4Addr;

use serde_json::json;

use crate::{
    ROUTER, ask, assert_has, command,
    common::{eventually, process::Process},
    finish, json_of, refusal, running,
};

#[test]
fn routes_are_added_replaced_and_deleted() {
    let (folder, _run) = running(ROUTER);
    let mut quoted = command(&folder, "route add");
    quoted.arg("10.1.0.0/16 nexthop via 10.0.0.2 nexthop via 10.0.1.2 weight 3").arg("metric 5");
    finish(quoted, 0);
    ask(&folder, "route add 10.3.0.0/16 dev b");
    ask(&folder, "route replace blackhole 10.3.0.0/16");
    ask(&folder, "route add 10.4.0.0/16 dev b");
    ask(&folder, "route del 10.4.0.0/16");
    let table = "\
prefix       metric  owner  used  target
10.0.0.0/24  0       port   yes   dev a
10.0.1.0/24  0       port   yes   dev b
10.1.0.0/16  0       file   yes   via 10.0.0.2 dev a
10.1.0.0/16  5       api    no    nexthop via 10.0.0.2 dev a weight 1 nexthop via 10.0.1.2 dev b weight 3
10.3.0.0/16  0       api    yes   blackhole
fd00::/64    0       port   yes   dev a
";
    assert_eq!(ask(&folder, "show routes"), table);
    assert_eq!(ask(&folder, "show routes 10.0.0.0/15").lines().count(), 1 + 4);
    assert_eq!(ask(&folder, "show routes 10.1.2.3").lines().count(), 1 + 2);
    assert_eq!(json_of(&finish(command(&folder, "show routes 192.0.2.1 --json"), 0)), json!({"routes": []}));
}

#[test]
fn each_vrf_has_its_own_routes() {
    let (folder, _run) = running(ROUTER);
    ask(&folder, "route --vrf blue add 10.1.0.0/16 via 10.0.0.7");
    let hop = json!({"port": "c", "gateway": "10.0.0.7", "weight": 1});
    let route = json!({"prefix": "10.1.0.0/16", "metric": 0, "type": "unicast", "nexthops": [hop], "owner": "api", "used": true});
    let shown = finish(command(&folder, "show --json routes 10.1.0.1 --vrf blue"), 0);
    assert_eq!(json_of(&shown), json!({"routes": [route]}));
    assert!(!ask(&folder, "show routes").contains("10.0.0.7"));
}

#[test]
fn a_bad_route_is_bad_input_and_a_clash_is_failed_work() {
    let (folder, _run) = running(ROUTER);
    let before = ask(&folder, "show routes");
    for (line, status, wanted) in [
        ("route add 10.1.2.3/16 dev a", 2, "error: 10.1.2.3/16 has host bits set\n  hint: "),
        ("route add 10.2.0.0/16 dev z", 2, "port `z`"),
        ("route add 10.2.0.0/16 dev c", 2, "`c`"),
        ("route add 10.2.0.0/16 dev a --vrf blu", 2, "did you mean `blue`?"),
        ("show routes 10.1", 2, "neither an address nor a prefix"),
        ("route add 10.1.0.0/16 dev b", 1, "a different route"),
        ("route del 10.2.0.0/16", 1, "no route for 10.2.0.0/16"),
        ("route batch missing.txt", 2, "missing.txt: cannot read it"),
        ("route batch /dev/zero", 2, "/dev/zero:1: the line is longer"),
    ] {
        assert_has(&refusal(&folder, line, status), wanted);
    }
    assert_eq!(ask(&folder, "show routes"), before);
}

#[test]
fn a_batch_makes_every_change_before_the_first_that_fails() {
    let (folder, _run) = running(ROUTER);
    let add = |n: u32| format!("add {} dev a\n", Ipv4Addr::from_bits((11 << 24) + n));
    let many: String = (0..20_000).map(add).collect();
    let rest = "# a comment\n\nroute del 11.0.0.0\ndel 12.0.0.0/8\nadd 11.9.0.0/16 dev a\nnonsense";
    folder.write("changes.txt", many + rest);
    let log = refusal(&folder, "route batch changes.txt", 1);
    assert_eq!(log, "made 20001 changes\nerror: changes.txt:20004: there is no route for 12.0.0.0/8\n");
    assert_eq!(ask(&folder, "show routes 11.0.0.0/8").lines().count(), 1 + 19_999);

    folder.write("changes.txt", "add 12.0.0.0/8 dev a\r\ndel 11.0.0.1");
    assert_eq!(finish(command(&folder, "route batch changes.txt"), 0).log(), "made 2 changes\n");
}

#[test]
fn a_batch_does_not_wait_for_more_lines() {
    let (folder, _run) = running(ROUTER);
    let mut batch = Process::spawn(&mut command(&folder, "route batch"));
    for prefix in ["10.5.0.0/16", "10.6.0.0/16"] {
        batch.type_line(&format!("add {prefix} dev a"));
        eventually("the route", || ask(&folder, "show routes").contains(prefix).then_some(()));
    }
    batch.type_line("frob 10.7.0.0/16");
    assert_eq!(batch.wait().code(), Some(2));
    assert_has(&batch.log(), "-:3: a change begins with");
}
