use penstock_dataplane::{Hop, Neighbor, Target};

use crate::config::{
    Config,
    tests::{assert_refused, load_files},
};

/// `lan`'s first subnet lies within `wan`'s. What is added to this begins on line 9.
const ROUTER: &str = "\
[ports.lan]\ndevice = 'memif:@lan'\naddresses = ['10.0.0.1/24', 'fd00::1/64', 'fe80::1/64']
[ports.wan]\ndevice = 'memif:@wan'\naddresses = ['10.0.1.1/16', 'fd01::1/64', 'fe80::1/64']
[routing]\nroute_files = ['r.txt']\n";

const NEIGHBORS: &str =
    "neighbors = ['192.0.2.9 lladdr 2:0:0:0:0:9 dev wan', 'fe80::9 lladdr 2:0:0:0:0:9 dev wan',
    'fe80::8 lladdr 2:0:0:0:0:8 dev lan', 'fe80::8 lladdr 2:0:0:0:0:8 dev wan']\n";

fn load(routes: impl AsRef<[u8]>) -> Result<Config, String> {
    load_files([ROUTER, NEIGHBORS].concat(), routes)
}

/// Each route as `PREFIX GATEWAY@PORT*WEIGHT...`.
fn describe(config: Config) -> Vec<String> {
    let (ports, routing) = (config.settings.ports, &config.settings.vrfs[0]);
    let hop = |hop: &Hop| {
        let gateway = hop.gateway.map(|gateway| gateway.to_string()).unwrap_or_default();
        format!("{gateway}@{}*{}", ports[hop.port].name, hop.weight)
    };
    let target = |index: u32| match &routing.targets[index as usize] {
        Target::Hops(hops) => hops.iter().map(hop).collect::<Vec<_>>().join(" "),
        other => format!("{other:?}"),
    };
    routing.routes.iter().map(|route| format!("{} {}", route.prefix, target(route.target))).collect()
}

fn table(routes: impl AsRef<[u8]>) -> Vec<String> {
    describe(load(routes).unwrap())
}

#[test]
fn each_form_of_route_is_read() {
    for (route, wanted) in [
        ("1.0.0.0/8 via 10.0.0.2", "1.0.0.0/8 10.0.0.2@lan*1"),
        ("1.0.0.0/8 via 10.0.9.2", "1.0.0.0/8 10.0.9.2@wan*1"),
        ("1.0.0.0/8 dev wan via 10.0.0.2", "1.0.0.0/8 10.0.0.2@wan*1"),
        ("1.0.0.0/8 via 192.0.2.9", "1.0.0.0/8 192.0.2.9@wan*1"),
        ("1.0.0.0/8 via 192.0.2.7 dev lan onlink", "1.0.0.0/8 192.0.2.7@lan*1"),
        ("1.0.0.0/8 via inet6 fe80::9", "1.0.0.0/8 fe80::9@wan*1"),
        ("unicast 1.2.3.4 dev wan", "1.2.3.4/32 @wan*1"),
        ("2001:DB8::1 via fe80::7 dev lan", "2001:db8::1/128 fe80::7@lan*1"),
        ("2001:db8::/32 via inet 10.0.0.2", "2001:db8::/32 10.0.0.2@lan*1"),
        ("default via 10.0.0.2", "0.0.0.0/0 10.0.0.2@lan*1"),
        ("default via fd01::2", "::/0 fd01::2@wan*1"),
        ("default via inet6 fd01::2", "0.0.0.0/0 fd01::2@wan*1"),
        ("default dev wan", "0.0.0.0/0 @wan*1"),
        ("default dev wan metric 1024 pref medium", "::/0 @wan*1"),
        ("blackhole default", "0.0.0.0/0 Blackhole"),
        ("prohibit 1.0.0.0/8", "1.0.0.0/8 Prohibit"),
        ("unreachable 2001:db8::/32 dev lo metric 1024 pref medium", "2001:db8::/32 Unreachable"),
        ("1.0.0.0/8 nexthop dev wan weight 256 nexthop via 10.0.0.2", "1.0.0.0/8 10.0.0.2@lan*1 @wan*256"),
    ] {
        assert_eq!(table(route), [wanted], "{route}");
    }
}

#[test]
fn the_output_of_ip_route_show_is_read() {
    let shown = "\
default via 10.0.0.2 dev lan proto dhcp src 10.0.0.1 metric 100
default via 10.0.1.2 dev wan proto static metric 600 linkdown
10.0.0.0/24 dev lan proto kernel scope link src 10.0.0.1
172.16.0.0/12 proto bird metric 32
\tnexthop via 10.0.0.2 dev lan weight 1
\tnexthop via inet6 fe80::9 dev wan weight 3
127.0.0.0/8 dev lo scope link
::1 dev lo proto kernel metric 256 pref medium
fe80::/64 dev lan proto kernel metric 256 pref medium
fe80::/64 dev wan proto kernel metric 256 pref medium
default via fe80::9 dev wan proto ra metric 1024 expires 1797sec hoplimit 64 pref medium\n";
    let multipath = "172.16.0.0/12 10.0.0.2@lan*1 fe80::9@wan*3";
    assert_eq!(
        table(shown),
        [
            "0.0.0.0/0 10.0.0.2@lan*1",
            "0.0.0.0/0 10.0.1.2@wan*1",
            "10.0.0.0/24 @lan*1",
            multipath,
            "::/0 fe80::9@wan*1"
        ]
    );
    assert_eq!(table(shown.replace("\n\t", " \\\t")), table(shown));
    let listed = format!("{ROUTER}routes = {:?}", shown.lines().collect::<Vec<_>>());
    assert_eq!(describe(load_files(listed, "").unwrap()), table(shown));
}

#[test]
fn a_file_as_people_save_it_reads_the_same() {
    let saved = b"\xef\xbb\xbf# caf\xe9\r\n\r\n  1.0.0.0/8\tvia  10.0.0.2 # note\r\n \t\r\n\
                  \xef\xbb\xbf2.0.0.0/8\xc2\xa0dev wan";
    assert_eq!(table(saved), table("1.0.0.0/8 via 10.0.0.2\n2.0.0.0/8 dev wan\n"));
}

#[test]
fn routes_come_sorted_and_share_their_targets() {
    let routes =
        "::/0 dev lan\n9.0.0.0/16 dev lan proto bgp\n10.1.0.0/16 dev lan\n9.0.0.0/8 dev lan metric 5";
    let routing = load(routes).unwrap().settings.vrfs.remove(0);
    let prefixes: Vec<_> = routing.routes.iter().map(|route| route.prefix.to_string()).collect();
    assert_eq!(prefixes, ["9.0.0.0/8", "9.0.0.0/16", "10.1.0.0/16", "::/0"]);
    assert_eq!(routing.targets.len(), 1);
}

#[test]
fn lines_that_take_the_short_cut_are_held_to_the_same_rules() {
    let around = |line| {
        format!(
            "1.0.0.0/8 dev lan\n2.0.0.0/8 via 10.0.0.2\n3.0.0.0/8 metric 1\n nexthop dev lan\n{line}\n9.0.0.0/8 dev lan"
        )
    };
    assert_eq!(table(around("4.0.0.0/8 via 10.0.0.2"))[3], "4.0.0.0/8 10.0.0.2@lan*1");
    assert_eq!(
        table(around("fd09::1 dev lan\nfd09:: dev lan"))[4..],
        ["fd09::/128 @lan*1", "fd09::1/128 @lan*1"]
    );
    for (line, wanted) in [
        ("4.0.0.1/8 dev lan", "r.txt:5: 4.0.0.1/8 has host bits set"),
        ("2001::/16 via 10.0.0.2", "r.txt:5: …different families"),
        ("2.0.0.0/8 dev lan", "r.txt:5: …`r.txt:2`"),
        ("4.0.0.0/8 dev lan\n# note\nnexthop dev wan", "r.txt:7: the first hop has no `nexthop`"),
    ] {
        assert_refused(load(around(line)), wanted);
    }
}

#[test]
fn the_lowest_metric_comes_first_with_the_defaults_of_linux() {
    let routes =
        "1.0.0.0/8 dev lan metric 1\n1.0.0.0/8 dev wan\n2001::/16 dev lan\n2001::/16 dev wan metric 1023";
    assert_eq!(
        table(routes),
        ["1.0.0.0/8 @wan*1", "1.0.0.0/8 @lan*1", "2001::/16 @wan*1", "2001::/16 @lan*1"]
    );
}

#[test]
fn a_prefix_may_repeat_only_with_the_same_meaning() {
    assert_eq!(table("1.0.0.0/8 via 10.0.0.2\n1.0.0.0/8 nexthop via 10.0.0.2 dev lan weight 2").len(), 1);
    assert_eq!(
        table("default nexthop dev lan nexthop dev wan\ndefault nexthop dev wan nexthop dev lan").len(),
        1
    );
    let outcome = load_files(format!("{ROUTER}routes = ['default dev lan']"), "\n0.0.0.0/0 dev wan");
    assert_refused(outcome, "r.txt:2: 0.0.0.0/0 has a different route at `p.toml:9`…nexthop");
}

#[test]
fn mistakes_in_routes_have_a_line_and_a_hint() {
    let hops = |count| format!("default{}", "\nnexthop dev lan".repeat(count));
    assert_eq!(table(hops(64)).len(), 1);
    for (routes, wanted) in [
        ("\n# note\n1.2.3.4/8 dev lan", ":3: 1.2.3.4/8 has host bits set…write 1.0.0.0/8"),
        ("1.0.0.0/33 dev lan", ":1: …from 0 to 32"),
        ("10.1.0.0/255.255.0.0 dev lan", ":1: …hint: write 10.1.0.0/16"),
        ("10.1.0.0/255.0.255.0 dev lan", ":1: …from 0 to 32"),
        ("fd09::/255.255.0.0 dev lan", ":1: …from 0 to 128"),
        ("1.0.0.0/8 dev lo", ":1: unknown port `lo`"),
        ("10/8 dev lan", ":1: `10/8` is not an address or prefix"),
        ("010.0.0.0/8 dev lan", ":1: …no leading zeros"),
        ("defualt dev lan", ":1: …did you mean `default`?"),
        ("ip route add default dev lan", ":1: this is a command"),
        ("local 10.0.0.1 dev lan", ":1: `local` routes are not supported"),
        ("via 10.0.0.2", ":1: the route has no prefix"),
        ("default", ":1: …neither `via` nor `dev`"),
        ("default via", ":1: nothing follows `via`"),
        ("default vai 10.0.0.2", ":1: …did you mean `via`?"),
        ("default 10.0.0.2", ":1: no keyword comes before 10.0.0.2"),
        ("default blackhole", ":1: …write blackhole PREFIX"),
        ("blackhole default dev lan", ":1: a route that drops its packets has no hop"),
        ("default dev lan mtu 1400", ":1: `mtu` is not supported"),
        ("default dev lan table 7", ":1: there is no table but `main`"),
        ("default dev lann", ":1: unknown port `lann`…did you mean `lan`?"),
        ("default via 10.0.0.2 via 10.0.0.3", ":1: `via` is given twice…`nexthop`"),
        ("default via 10.0.0.1", ":1: 10.0.0.1 is this router's own address"),
        ("default via 224.0.0.1 dev lan onlink", ":1: …multicast"),
        ("default via 192.0.2.7", ":1: 192.0.2.7 is in no port's subnet"),
        ("default via 192.0.2.9 dev lan", ":1: …no subnet of port `lan`…`onlink`"),
        ("default via fe80::7", ":1: …add `dev PORT`"),
        ("default via fe80::8", ":1: …add `dev PORT`"),
        ("::/0 via fd00::2\n1.0.0.0/8 via fd00::2", ":2: …different families…via inet6"),
        ("default via inet6 10.0.0.2", ":1: …write via inet 10.0.0.2"),
        ("nexthop dev lan", ":1: `nexthop` follows no route"),
        ("default dev lan\nnexthop dev wan", ":2: the first hop has no `nexthop`"),
        ("default\nnexthop dev lan\n\nnexthop dev wan weight 0\nnexthop dev lan", ":4: …from 1 to 256"),
        (&hops(65), ":66: the route has too many hops"),
        (&hops(9999), ":66: the route has too many hops"),
        ("# note\rdefault dev lan\r", ":1: …LF or CRLF"),
        ("d\0e\0f\0", ":1: this is not plain UTF-8 text"),
        (&"1".repeat(99_999), ":1: …longer than 16 KiB"),
    ] {
        assert_refused(load(routes), &format!("r.txt{wanted}"));
    }
}

#[test]
fn neighbours_are_read_as_ip_neigh_shows_them() {
    let list =
        "neighbors = ['10.0.0.2 dev lan lladdr 02-00-00-00-00-0A PERMANENT', '10.0.0.2 lladdr 2:0:0:0:0:a',
                             'fd01::2 lladdr 02:00:00:00:00:0a router nud permanent']";
    let mac = "02:00:00:00:00:0a".parse().unwrap();
    let wanted = [("10.0.0.2", 0), ("fd01::2", 1)];
    let wanted = wanted.map(|(address, port)| Neighbor { address: address.parse().unwrap(), mac, port });
    assert_eq!(load_files([ROUTER, list].concat(), "").unwrap().settings.vrfs[0].neighbors, wanted);
}

#[test]
fn mistakes_in_neighbours_have_a_line_and_a_hint() {
    for (neighbor, wanted) in [
        ("", "the neighbour has no address"),
        ("10.0.0.3 dev lan FAILED", "the neighbour has no `lladdr`"),
        ("10.0.0.3 laddr 2:0:0:0:0:3", "…did you mean `lladdr`?"),
        ("10.0.0.3 lladdr ff:ff:ff:ff:ff:ff", "…cannot be one station's address"),
        ("10.0.0.1 lladdr 2:0:0:0:0:3", "10.0.0.1 is this router's own address"),
        ("192.0.2.7 lladdr 2:0:0:0:0:3", "192.0.2.7 is in no port's subnet"),
        ("10.0.0.2 lladdr 2:0:0:0:0:3", "line 9 gives 10.0.0.2 another MAC address"),
    ] {
        let text = format!("{ROUTER}neighbors = ['10.0.0.2 lladdr 2:0:0:0:0:2',\n'{neighbor}']");
        assert_refused(load_files(text, ""), &format!("p.toml:10: {wanted}"));
    }
}

#[test]
fn routes_that_cannot_carry_packets_are_warnings() {
    let routes = "1.0.0.0/8 via 192.0.2.9\n2.0.0.0/8 via 10.0.0.2\n3.0.0.0/8 via 10.0.0.2 dev lan
                  10.0.0.0/16 dev wan\n10.0.0.0/24 dev wan";
    let warnings = load(routes).unwrap().warnings;
    assert_eq!(warnings.iter().map(|warning| warning.line).collect::<Vec<_>>(), [Some(5)]);
    assert!(warnings[0].message.ends_with("10.0.0.0/24 is the subnet of port `lan`"));
    assert!(load("# none").unwrap().warnings[0].message.ends_with("r.txt` has no routes"));
    let unused: String = (0..30).map(|n| format!("ports.p{n}.device = 'memif:@a,id={n}'\n")).collect();
    assert_eq!(load_files(unused, "").unwrap().warnings.len(), 20);
}

#[test]
fn a_route_that_can_never_match_is_a_warning() {
    let warnings = |prefix| load(format!("{prefix} dev lan")).unwrap().warnings;
    let never = "0.0.0.0/8 0.1.0.0/16 127.0.0.0/8 127.255.255.255 224.0.0.0/3 239.1.0.0/16 240.0.0.0/4 \
                 255.255.255.255 ::1 ::/127 ::ffff:0:0/96 ::ffff:1.2.3.4 ff00::/8 ff02::1";
    for prefix in never.split(' ') {
        let [warning] = &warnings(prefix)[..] else { panic!("{prefix}") };
        assert!(warning.message.contains("can never match") && warning.hint == "remove it", "{warning}");
    }
    let sometimes = "0.0.0.0/0 0.0.0.0/7 1.0.0.0/8 126.0.0.0/7 128.0.0.0/8 192.0.0.0/2 223.255.255.255 \
                     ::/0 ::/126 ::2 ::fffe:0:0/95 fe00::/7";
    for prefix in sometimes.split(' ') {
        assert_eq!(warnings(prefix), [], "{prefix}");
    }
    for address in ["0.0.0.0", "::"] {
        assert_eq!(warnings(address)[0].hint, format!("for every address, write {address}/0 or `default`"));
    }
}

#[test]
fn routes_that_can_never_match_are_counted_for_each_file() {
    let config = format!("{ROUTER}routes = ['127.0.0.0/8 dev lan',\n'0.0.0.0 dev lan']");
    let routes: String = (200..=255).rev().map(|n| format!("{n}.0.0.0/8 dev lan\n")).collect();
    let warnings = load_files(config, format!("::1 dev lo\n{routes}")).unwrap().warnings;
    let [listed, filed] = &warnings[..] else { panic!("{warnings:?}") };
    assert!(listed.to_string().contains("p.toml:10: 2 routes in this file, such as the one to 0.0.0.0/32,"));
    assert!(filed.to_string().contains("r.txt:2: 32 routes in this file, such as the one to 255.0.0.0/8,"));
}

#[test]
fn any_jumble_of_words_gives_a_sound_table_or_a_mistake_with_its_line() {
    let words: Vec<_> =
        "default|1.0.0.0/8|::/0|blackhole|nexthop|via|dev|dev lan|dev wan|via 10.0.0.2|via fe80::9|\
                         via inet6|weight 2|metric 1|onlink|/|é|\u{a0}|#|\r|\n|\nnexthop"
            .split('|')
            .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..2000 {
        let first = words[random.usize(..4)];
        let routes = (0..random.usize(..6))
            .fold(first.to_owned(), |text, _| text + " " + words[random.usize(..words.len())]);
        match load(&routes).map(|mut config| config.settings.vrfs.remove(0)) {
            Ok(routing) => {
                assert!(routing.routes.iter().all(|route| (route.target as usize) < routing.targets.len()));
                assert!(!routing.targets.contains(&Target::Hops(Vec::new())), "{routes:?}");
                accepted += 1;
            }
            Err(report) => {
                assert!(report.starts_with("r.txt:") && report.as_bytes()[6].is_ascii_digit(), "{report}")
            }
        }
    }
    assert!(accepted > 50, "{accepted}");
}

#[test]
fn a_written_route_reads_back_and_a_deletion_may_leave_things_out() {
    use penstock_dataplane::RouteChange::{Add, Delete};

    let settings = load("").unwrap().settings;
    let mut reader = super::RouteReader::new(&settings, 0);
    for text in [
        "1.0.0.0/8 via 10.0.0.2 dev lan",
        "1.0.0.0/8 via 9.9.9.9 dev wan onlink metric 7",
        "0.0.0.0/0 via inet6 fe80::2 dev wan",
        "::/0 dev wan",
        "prohibit 2001::/16 metric 5",
        "1.0.0.0/8 nexthop via 10.0.0.2 dev lan weight 2 nexthop dev wan weight 1",
    ] {
        let Ok(Add { prefix, metric, target }) = reader.add(text) else { panic!("{text}") };
        assert_eq!(super::write_route(&settings, prefix, metric, &target), text);
        let metric = text.contains("metric").then_some(metric);
        assert_eq!(reader.delete(text), Ok(Delete { prefix, metric, target: Some(target) }));
    }
    let prefix = "0.0.0.0/0".parse().unwrap();
    assert_eq!(reader.delete("default metric 3"), Ok(Delete { prefix, metric: Some(3), target: None }));
    assert!(reader.add("fe80::/64 dev lan").is_err() && reader.add("1.0.0.0/8").is_err());
}
