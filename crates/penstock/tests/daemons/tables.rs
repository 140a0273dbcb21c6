//! Whatever is done to a Linux table, the VRF comes to hold what `ip route` lists there.

use std::{collections::BTreeMap, fmt::Write, time::Instant};

use ipnet::IpNet;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    common::{PATIENCE, eventually, process::Folder, run::Run},
    ip, mirrored,
    namespace::shell,
    within,
};

/// The interfaces a and b stand for the ports of those names, and c for none.
const NETWORK: &str = "
    for n in near b c; do ip link add name $n up type veth peer name $n-end; ip link set dev $n-end up; done
    ip address add 10.2.0.1/24 dev b; ip address add 10.3.0.1/24 dev c";
const CONFIG: &str = "
    ports.a = { device = 'packet:near', mac = '02:00:00:00:00:01', addresses = ['10.1.0.1/24'], punt = 'host' }
    ports.host.device = 'tap:a'
    ports.b = { device = 'packet:b', addresses = ['10.2.0.1/24'] }
    routing.linux_table = 1000";

type Routes = BTreeMap<(IpNet, u64), (String, Vec<String>)>;

fn hops(hops: impl Iterator<Item = Value>) -> Vec<String> {
    let mut hops: Vec<_> = hops.map(|hop| hop.to_string()).collect();
    hops.sort();
    hops
}

fn in_linux() -> Routes {
    let mut routes = Routes::new();
    for (family, default) in [("-4", "0.0.0.0/0"), ("-6", "::/0")] {
        for route in ip(&format!("{family} route show table all")).iter().filter(|it| it["table"] == "1000") {
            let prefix = route["dst"].as_str().unwrap().replace("default", default).parse().unwrap();
            let kind = route["type"].as_str().unwrap_or("unicast");
            let legs = route["nexthops"].as_array().map_or(std::slice::from_ref(route), |legs| legs);
            let is_live = |leg: &&Value| !leg["flags"].as_array().unwrap().contains(&"dead".into());
            let legs = legs.iter().filter(is_live).filter(|leg| leg["dev"] == "a" || leg["dev"] == "b");
            let legs = hops(legs.map(|leg| {
                let gateway = leg.get("gateway").unwrap_or(&leg["via"]["host"]);
                json!([leg["dev"], gateway, leg["weight"].as_u64().unwrap_or(1)])
            }));
            if kind != "unicast" || !legs.is_empty() {
                routes.entry((prefix, route["metric"].as_u64().unwrap_or(0))).or_insert((kind.into(), legs));
            }
        }
    }
    routes
}

fn in_penstock(run: &Run) -> Routes {
    let read = |route: Value| {
        let legs = route["nexthops"].as_array().unwrap().iter();
        let legs = hops(legs.map(|hop| json!([hop["port"], hop["gateway"], hop["weight"]])));
        let key = (route["prefix"].as_str().unwrap().parse().unwrap(), route["metric"].as_u64().unwrap());
        (key, (route["type"].as_str().unwrap().into(), legs))
    };
    mirrored(run).into_iter().map(read).collect()
}

/// Gives the number of routes, once both have the same.
#[track_caller]
fn agree(run: &Run, after: &str) -> usize {
    let started = Instant::now();
    eventually("the same routes", || {
        let (wanted, found) = (in_linux(), in_penstock(run));
        assert!(wanted == found || started.elapsed() < PATIENCE / 2, "{after}\n{wanted:?}\n{found:?}");
        (wanted == found).then_some(found.len())
    })
}

fn with_router(test: impl FnOnce(&Folder, &Run)) {
    within(|| {
        shell(NETWORK);
        shell("ip route add table 1000 default via 10.2.0.2; ip route add table 7 default via 10.2.0.3");
        let folder = Folder::new();
        let run = Run::start(&folder, CONFIG);
        eventually("the TAP", || shell("ip route").contains("10.1.0.0/24 dev a").then_some(()));
        assert_eq!(agree(&run, "the start"), 1);
        test(&folder, &run);
        run.stop();
    });
}

#[test]
fn each_kind_of_route_and_each_silent_flush_is_followed_needs_namespaces() {
    with_router(|_, run| {
        for (script, count) in [
            ("add 20.0.0.0/8 via 10.1.0.2; add 20.0.0.0/8 dev b metric 5", 3),
            ("add 21.0.0.0/8 via inet6 fe80::2 dev a; add default via fe80::2 dev b", 5),
            ("add 22.0.0.0/8 nexthop via 10.1.0.2 weight 256 nexthop via 10.2.0.2 nexthop via 10.3.0.2", 6),
            ("add blackhole 23.0.0.0/8; add unreachable fd01::/16; add prohibit 24.0.0.0/8", 9),
            ("add 25.0.0.0/8 via 10.3.0.2; add 26.0.0.0/8 dev c", 9),
            ("ip nexthop add id 1 via 10.1.0.2 dev a; ip nexthop add id 2 via 10.2.0.2 dev b", 9),
            ("ip nexthop add id 3 group 1,3/2; add 28.0.0.0/8 nhid 3; add 29.0.0.0/8 nhid 1", 11),
            ("ip nexthop replace id 2 via 10.2.0.9 dev b", 11),
            ("ip nexthop del id 1", 10),
            ("ip link set dev b down", 6),
            ("ip link set dev b up; add 27.0.0.0/8 via 10.2.0.2", 7),
            ("ip address flush dev b", 6),
            ("ip link del dev a", 3),
        ] {
            shell(&format!("add() {{ ip route add table 1000 \"$@\"; }}; {script}"));
            assert_eq!(agree(run, script), count, "{script}");
        }
        assert_eq!(run.log().matches("skips Linux's routes over interfaces that stand for none").count(), 1);
    });
}

#[test]
fn rival_routes_are_kept_as_linux_keeps_them_needs_namespaces() {
    with_router(|folder, run| {
        let (mut random, mut most) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..60 {
            let mut script = String::new();
            for _ in 0..6 {
                let verb =
                    random.choice(["add", "append", "append", "prepend", "replace", "del", "del"]).unwrap();
                let (prefix, via) = random.choice([("20.0.0.0/8", "inet6 "), ("fd01::/16", "")]).unwrap();
                let [one, other] = [(); 2]
                    .map(|()| format!("via {via}fe80::{} dev {}", random.u8(2..4), random.char('a'..='c')));
                let ways = [
                    one.clone(),
                    one.clone(),
                    format!("nexthop {one} nexthop {other}"),
                    "dev b".into(),
                    String::new(),
                ];
                let way = random.choice(ways).unwrap();
                let kind = if way.is_empty() && verb != "del" { "blackhole" } else { "" };
                writeln!(script, "route {verb} {kind} {prefix} table 1000 metric {} {way}", random.u8(1..3))
                    .unwrap();
            }
            folder.write("script", &script);
            // Many make no sense, and Linux refuses those.
            shell(&format!("ip -force -batch {} || true", folder.path("script").display()));
            most = most.max(agree(run, &script));
        }
        assert_eq!(most, 5);
    });
}

#[test]
fn lost_news_and_a_new_configuration_are_caught_up_with_needs_namespaces() {
    with_router(|folder, run| {
        // Enough news to fill the socket, and then some that matters.
        let noise = (0..50_000).map(|n| format!("route replace default via 10.1.0.{} table 9\n", 2 + n % 2));
        let routes = (0..200).map(|n| format!("route add 20.0.{n}.0/24 via 10.1.0.2 table 1000\n"));
        folder.write("script", noise.chain(routes).collect::<String>());
        run.signal(Signal::STOP);
        shell(&format!("ip -batch {}", folder.path("script").display()));
        let drops = shell("awk '$2 == 0 && $9 > 0' /proc/net/netlink");
        run.signal(Signal::CONT);
        assert_eq!((drops.lines().count() > 0, agree(run, "an overrun")), (true, 201));

        // The ports' indexes change too.
        let first = "ports.A = { device = 'packet:c', addresses = ['10.3.0.1/24'] }";
        for (table, gateway) in [("linux_table = 7", json!("10.2.0.3")), ("max_neighbors = 99", Value::Null)]
        {
            folder.write("0.toml", format!("{first}{}", CONFIG.replace("linux_table = 1000", table)));
            run.signal(Signal::HUP);
            eventually(table, || {
                let routes = Value::from(mirrored(run));
                (routes[0]["nexthops"][0]["gateway"] == gateway && routes[1].is_null()).then_some(())
            });
        }
    });
}
