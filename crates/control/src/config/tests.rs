use std::{fs, time::Duration};

use penstock_dataplane::{BridgeSettings, Idle, PatchSettings, VrfSettings};

use super::*;

/// Four lines.
pub const TWO_PORTS: &str = "[ports.a]\ndevice = 'memif:@a'\n[ports.b]\ndevice = 'memif:@b'\n";

/// Loads `text` as `p.toml`, with `routes` beside it as `r.txt`. Mistakes leave out the folder.
pub fn load_files(text: impl AsRef<[u8]>, routes: impl AsRef<[u8]>) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("p.toml"), text).unwrap();
    fs::write(folder.path().join("r.txt"), routes).unwrap();
    let short = |mistake: Mistake| mistake.to_string().replace(&format!("{}/", folder.path().display()), "");
    load(&folder.path().join("p.toml")).map_err(short)
}

/// `wanted` is parts of the report, in order, with `…` between them.
#[track_caller]
pub fn assert_refused(outcome: Result<Config, String>, wanted: &str) {
    let report = outcome.expect_err(wanted);
    let rest = wanted.split('…').try_fold(&*report, |rest, part| Some(rest.split_once(part)?.1));
    assert!(rest.is_some(), "wanted {wanted}\nfound {report}");
}

fn settings(text: &str) -> Settings {
    load_files(text, "").unwrap().settings
}

#[test]
fn only_the_device_is_required() {
    let found = settings("[ports.a]\ndevice = 'memif:@a'\n[bridges.lan]\nports = ['a']");
    assert_eq!((found.workers, found.idle, found.vrfs), (None, Idle::Sleep, vec![VrfSettings::default()]));
    assert_eq!(found.ports[0].mtu, 1500);
    assert_eq!((found.bridges[0].max_macs, found.bridges[0].ageing), (1 << 20, Duration::from_secs(300)));
}

/// Peers have these in their neighbour tables, so they must never change.
#[test]
fn the_default_mac_tells_link_ends_apart_wherever_the_file_is() {
    for (device, wanted) in [
        ("pcap:tx=out.pcap", "02:4c:86:01:ec:8c"),
        ("memif:a.sock", "02:eb:f8:4b:c4:de"),
        ("memif:a.sock,id=0,role=client,ring=256,secret=s", "02:eb:f8:4b:c4:de"),
        ("memif:a.sock,role=server", "02:2b:30:46:af:d2"),
        ("memif:a.sock,id=1", "02:8a:8b:7f:17:bb"),
        ("memif:b.sock", "02:cd:49:c7:99:af"),
        ("memif:@a.sock", "02:48:77:00:ab:de"),
    ] {
        assert_eq!(
            settings(&format!("ports.a.device = '{device}'")).ports[0].mac.to_string(),
            wanted,
            "{device}"
        );
    }
}

#[test]
fn a_device_that_could_not_open_has_a_line_and_a_hint() {
    for (device, wanted) in [
        ("pcap:rx=lost.pcap", "cannot read `lost.pcap`: No such file"),
        ("pcap:rx=/", "cannot read `/`: it is a directory"),
        ("pcap:rx=r.txt", "cannot read `r.txt`: this is not a pcap or pcapng file"),
        ("pcap:tx=lost/out.pcap", "cannot write `lost/out.pcap`: there is no directory `lost`"),
        ("pcap:tx=r.txt/out.pcap", "cannot write `r.txt/out.pcap`: Not a directory"),
        ("pcap:tx=new/", "cannot write `new/`: it names a directory"),
        ("pcap:tx=/", "cannot write `/`: it is a directory"),
        ("memif:lost/a.sock", "cannot use the socket `lost/a.sock`: there is no directory `lost`"),
        ("memif:lost/a.sock,role=server", "…there is no directory `lost`"),
        ("memif:r.txt,role=server", "cannot use the socket `r.txt`: it exists and is not a socket"),
    ] {
        let outcome = load_files(format!("{TWO_PORTS}[ports.c]\ndevice = '{device}'"), "no capture");
        assert_refused(outcome, &format!("p.toml:6: {wanted}…hint: "));
    }
}

#[test]
fn ipv6_is_not_routed_out_of_a_port_that_is_too_narrow_for_it() {
    let load = |mtu, routes| {
        load_files(format!("{TWO_PORTS}mtu = {mtu}\n[routing]\nroute_files = ['r.txt']"), routes)
    };
    for routes in [
        "\n::/0 dev b",
        "\ndefault via fe80::2 dev b",
        "\nfd00::/8 nexthop dev a nexthop dev b",
        "1.0.0.0/8 dev b\nfd00::/8 dev b\nfd01::/16 dev b\n",
    ] {
        assert_refused(load(1279, routes), "r.txt:2: port `b` has an MTU of 1279…at least 1280");
        assert!(load(1280, routes).is_ok());
    }
    assert!(load(68, "1.0.0.0/8 via inet6 fe80::2 dev b\nfe80::/64 dev b\n::/0 dev a").is_ok());
}

#[test]
fn every_key_is_read() {
    let cpus = penstock_host::allowed_cpus().unwrap();
    let found = settings(&format!(
        "version = 1\nworkers = '{cpus}'\nidle = 'spin'\n{TWO_PORTS}
         [ports.c]\ndevice = 'memif:@c'\n[ports.d]\ndevice = 'memif:@d'
         [ports.e]\ndevice = 'memif:@e,id=3'\nmac = '02-00-00-00-00-0E'\nmtu = 9_000
         addresses = ['10.0.0.0/31', 'fd00::1/64']
         [patches.wire]\nports = ['b', 'a']\n[patches.mirror]\nports = ['c']
         [bridges.lan]\nports = ['d']\nmax_macs = 0x10\nageing = '5m'
         [routing]\nicmp_errors_per_second = 0"
    ));
    assert_eq!(
        (found.workers, found.idle, found.vrfs[0].icmp_errors_per_second),
        (Some(cpus), Idle::Spin, 0)
    );
    let port = &found.ports[4];
    assert_eq!((&*port.name, port.mac.to_string(), port.mtu), ("e", "02:00:00:00:00:0e".into(), 9000));
    assert_eq!(port.device(), Some(&"memif:@e,id=3".parse().unwrap()));
    assert_eq!(port.addresses, ["10.0.0.0/31", "fd00::1/64"].map(|text| text.parse().unwrap()));
    let patches = [("wire", [1, 0]), ("mirror", [2, 2])];
    assert_eq!(found.patches, patches.map(|(name, ports)| PatchSettings { name: name.into(), ports }));
    let ageing = Duration::from_secs(300);
    assert_eq!(found.bridges, [BridgeSettings { name: "lan".into(), ports: vec![3], max_macs: 16, ageing }]);
}

#[test]
fn a_port_patched_to_itself_reflects() {
    assert_eq!(settings(&format!("{TWO_PORTS}[patches.p]\nports = ['b', 'b']")).patches[0].ports, [1, 1]);
}

#[test]
fn a_file_as_windows_saves_it_reads_the_same() {
    let clean = format!("{TWO_PORTS}[patches.wire]\nports = ['a', 'b']\n");
    let saved = format!("\u{feff}{}", clean.replace(' ', "\t").replace('\n', " # note\r\n\r\n"));
    assert_eq!(settings(&saved), settings(&clean));
    assert_refused(load_files(saved + "x = 1", ""), "p.toml:13: unknown key `x`");
}

#[test]
fn a_time_is_any_number_rounded_to_the_nanosecond() {
    for (text, nanoseconds) in [
        ("0.16666666666666666s", 166_666_667),
        ("0.1234567896s", 123_456_790),
        ("2.0000000000000000000000001s", 2_000_000_000),
        ("6.02e-6s", 6020),
        ("1E+3s", 1_000_000_000_000),
        ("1e-3ms", 1000),
        ("1.6ns", 2),
        ("1e-10s", 0),
        ("1m 30s", 90_000_000_000),
    ] {
        assert_eq!(parse_duration(text), Some(Duration::from_nanos(nanoseconds)), "{text}");
    }
    assert_eq!(["1e3", "-1s", "-0s", "infs", "nan s", "1e30s", "1es", "1e3é"].map(parse_duration), [None; 8]);
}

#[test]
fn a_time_needs_no_zero_before_its_point() {
    assert_eq!(["0.5s", ".5s", "500ms"].map(parse_duration), [Some(Duration::from_millis(500)); 3]);
    assert_eq!([".", ".s", ".5", "..5s", ""].map(parse_duration), [None; 5]);
}

#[test]
fn paths_start_from_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("p.toml");
    fs::write(&path, "[ports.a]\ndevice = 'memif:a.sock'").unwrap();
    let wanted = format!("memif:{}/a.sock", folder.path().display());
    assert_eq!(load(&path).unwrap().settings.ports[0].device(), Some(&wanted.parse().unwrap()));
}

#[test]
fn mistakes_before_the_first_heading_have_a_line_and_a_hint() {
    for (text, wanted) in [
        ("version = 2\nnovelty = 1", ":1: this penstock reads only version 1"),
        ("version = '1'", ":1: `version` takes a number, not text"),
        ("idle\u{a0}= 'spin'", ":1: …the line has `\\u{a0}`"),
        ("\nworker = '0'", ":2: unknown key `worker`…did you mean `workers`?"),
        ("workers = 2", ":1: `workers` takes a CPU list in quotes, not a number…not how many"),
        ("workers = ''", ":1: `workers` lists no CPU"),
        ("workers = '3-1'", ":1: the range `3-1` runs backwards"),
        ("workers = '1023'", ":1: this process cannot run on CPU 1023…choose among"),
        ("idle = 'spinn'", ":1: …did you mean `spin`?"),
        ("idle = spin", ":1: …hint: write TOML"),
        ("routing = 1", ":1: `routing` takes a table, not a number"),
        ("[[bridges]]", ":1: `bridges` takes named tables, not a list…[bridges.NAME]"),
    ] {
        assert_refused(load_files(format!("{text}\n{TWO_PORTS}"), ""), wanted);
    }
}

#[test]
fn mistakes_in_sections_have_a_line_and_a_hint() {
    for (text, wanted) in [
        ("mtu = 67", ":5: `mtu` cannot be 67…from 68 to 65535"),
        ("mtu = 65536", ":5: `mtu` cannot be 65536"),
        ("mtu = '1500'", ":5: `mtu` takes a number, not text…without quotes"),
        ("mtu = 1279\naddresses = ['fd00::1/64']", ":5: an MTU of 1279 is too small for IPv6"),
        ("mac = '02:00'", ":5: `02:00` is not a MAC address"),
        ("mac = '01:00:5e:00:00:01'", ":5: …cannot be one station's address"),
        ("address = []", ":5: …did you mean `addresses`?"),
        ("addresses = '10.0.0.1/24'", ":5: `addresses` takes a list, not text"),
        ("addresses = [\n'10.0.0.1']", ":6: `10.0.0.1` has no subnet…10.0.0.1/24"),
        ("addresses = ['10.0.0.1/33']", ":5: …from 0 to 32"),
        ("addresses = ['10.0.0.0/24']", ":5: 10.0.0.0 stands for all of 10.0.0.0/24…10.0.0.1/24"),
        ("addresses = ['ff02::1/64']", ":5: ff02::1 is a multicast address"),
        ("addresses = ['10.0.0.1/24',\n'10.0.0.1/8']", ":6: the address 10.0.0.1 is given twice"),
        (
            "addresses = ['10.0.0.1/24']\n[ports.c]\ndevice = 'memif:@c'\naddresses = ['10.0.0.2/24']",
            ":8: the subnet 10.0.0.0/24 is on port `b` too",
        ),
        ("addresses = ['10.0.0.1/255.255.255.0']", ":5: …hint: write 10.0.0.1/24"),
        ("workers = '0'", ":5: `workers` does not belong here…above the first heading"),
        ("[routing]\nidle = 'spin'", ":6: `idle` does not belong here…above the first heading"),
        ("[bridges]\nversion = 1", ":6: `version` does not belong here…above the first heading"),
        ("routes = []", ":5: `routes` does not belong here…under [routing]"),
        ("[ports.eth0.100]\ndevice = 'memif:@c'", ":5: …quote the name: [ports.\"eth0.100\"]"),
        ("[ports.a.1.2]", ":5: …quote the name: [ports.\"a.1.2\"]"),
        ("[bridges.l.7]\nports = ['a']", ":5: …quote the name: [bridges.\"l.7\"]"),
        ("[ports.a.options]\nspeed = 1", ":5: unknown key `options`"),
        ("[ports.a]", ":5: duplicate key…once"),
        ("[ports.c]", ":5: `c` has no `device`"),
        ("[ports.'c d']", ":5: `c d` cannot be a name"),
        ("[ports.c]\ndevice = 'memfi:@c'", ":6: …hint: did you mean `memif`?"),
        ("[ports.c]\ndevice = 'memif:@a'", ":6: another port has id 0 on @a"),
        ("[ports.c]\ndevice = 'pcap:tx=./p.toml'", ":6: the output would overwrite `p.toml`"),
        ("[ports.c]\ndevice = 'pcap:tx=r.txt'\n[routing]\nroute_files = ['r.txt']", ":6: …overwrite `r.txt`"),
        ("[patches]\nports = ['a', 'b']", ":6: `ports` is outside any named table…[patches.NAME]"),
        ("[patches.p]\nports = []", ":6: patch `p` has 0 ports"),
        ("[patches.p]\nports = ['a', 'B']", ":6: unknown port `B`…did you mean `b`?"),
        ("[patches.p]\nports = ['a']\n[bridges.l]\nports = ['a']", ":8: …both patch `p` and bridge `l`"),
        ("addresses = ['10.0.0.1/24']\n[patches.p]\nports = ['b']", ":5: port `b` has an address…line 7"),
        ("[bridges.l]\nports = ['a', 'a']", ":6: port `a` is in bridge `l` twice"),
        ("[bridges.l]\nports = ['a']\naging = '1s'", ":7: …did you mean `ageing`?"),
        ("[bridges.l]\nports = ['a']\nageing = '300'", ":7: …with its unit"),
        ("[bridges.l]\nports = ['a']\nageing = '999ms'", ":7: …from 1s to 1000000s"),
        ("[bridges.l]\nports = ['a']\nmax_macs = 16777217", ":7: …from 0 to 16777216"),
        ("[routing]\nicmp_errors_per_second = -1", ":6: …cannot be -1"),
        ("[routing]\nneighbours = []", ":6: …did you mean `neighbors`?"),
        ("[routing]\nroute_files = ['lost.txt']", ":6: cannot read `lost.txt`: No such file"),
        ("[routing]\nroute_files = ['/dev/zero']", ":6: …not a regular file"),
        ("[routing]\nroute_files = ['.']", ":6: …not a regular file"),
        ("[patches.p]\nports = ['a']\n[routing]\nroutes = ['default dev a']", ":8: …so it is not routed"),
    ] {
        assert_refused(load_files(format!("{TWO_PORTS}{text}"), ""), wanted);
    }
}

#[test]
fn port_counts_are_limited() {
    let ports =
        |count| (0..count).map(|n| format!("ports.p{n}.device = 'memif:@a,id={n}'\n")).collect::<String>();
    assert_refused(load_files(ports(0), ""), "there are no ports");
    assert_eq!(settings(&ports(4096)).ports.len(), 4096);
    assert_refused(load_files(ports(4097), ""), ":4097: there are too many ports");
    let names: Vec<_> = (0..1025).map(|n| format!("p{n}")).collect();
    assert_refused(load_files(format!("{}bridges.l.ports = {names:?}", ports(1025)), ""), "at most 1024");
}

#[test]
fn what_is_not_a_configuration_is_refused() {
    assert_refused(load_files(b"\xff\xfe[\0p\0", ""), ":1: this is not plain UTF-8 text");
    assert_refused(load_files("\n\0", ""), ":2: this is not plain UTF-8 text");
    assert_refused(load_files(format!("x = {}", "[".repeat(100_000)), ""), ":1: ");
    for (path, wanted) in
        [("/dev/zero", "larger than 256 MiB"), ("/", "Is a directory"), ("", "No such file")]
    {
        assert_refused(load(Path::new(path)).map_err(|mistake| mistake.to_string()), wanted);
    }
}

#[test]
fn a_secret_is_never_quoted() {
    for line in [
        "device = 'memif:@a,secret=sesame",
        "device = memif:@a,secret=sesame",
        "device = '@a,secret=sesame'",
        "device = 'memif:@a,id=1 secret=sesame'",
        "device = 'memif:@a,secret:sesame'",
        "device = 'memif:@a,secret=sesame,ring=3'",
        "device = 'memif:@a,secret=sesame-sesame-sesame-sesame'",
        "device = ['memif:@a,secret=sesame']",
        "device = 'memif:@a'\nmac = 'memif:@a,secret=sesame'",
        "device = 'memif:@a'\nsecret = 'sesame'",
    ] {
        let report = load_files(format!("[ports.a]\n{line}"), "").unwrap_err();
        assert!(!report.contains("sesame"), "{report}");
    }
}

#[test]
fn a_port_left_out_of_everything_is_a_warning() {
    let warnings = load_files(format!("{TWO_PORTS}[patches.p]\nports = ['a']"), "").unwrap().warnings;
    let found: Vec<_> = warnings.iter().map(|warning| (warning.line, &*warning.message)).collect();
    assert_eq!(found, [(Some(3), "nothing is forwarded to port `b`")]);
}
