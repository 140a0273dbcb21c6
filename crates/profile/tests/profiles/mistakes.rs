//! Profiles that are refused, with the stream and the field.

use crate::{UDP, options, read, second};

#[test]
fn a_field_that_cannot_be_built_is_named() {
    for (headers, wanted) in [
        (
            "{ type = 'vlan', id = 4096 }",
            "vlan: `id` cannot be `4096`\n  hint: write a whole number from 0 to 4095",
        ),
        ("{ type = 'ipv4', src = '::1' }", "ipv4: `src` cannot be `::1`"),
        ("{ type = 'ipv4', tll = 1 }", "ipv4: unknown key `tll`\n  hint: did you mean `ttl`?"),
        ("{ type = 'ipv4', ttl = -1 }", "ipv4: `ttl` cannot be `-1`"),
        ("{ type = 'ipv4', ttl = [] }", "ipv4: `ttl` cannot be `[]`"),
        (
            "{ type = 'ipv4', ttl = { from = 250, count = 7 } }",
            "ipv4: `ttl`: 7 values run past the field's end",
        ),
        ("{ type = 'ipv4', ttl = { from = 2, to = 1 } }", "ipv4: `ttl`: `to` is never reached"),
        ("{ type = 'ipv4', ttl = { from = 2 } }", "ipv4: `ttl`: a counter needs either"),
        ("{ type = 'ipv4', ttl = { from = 2, to = 3, step = 0 } }", "ipv4: `ttl`: `step` cannot be `0`"),
        ("{ type = 'ipv4', ttl = { random = [2, 1] } }", "ipv4: `ttl`: `random` takes two values"),
        ("{ type = 'raw', hex = 'abc' }", "raw: `hex` cannot be `abc`"),
        ("'ip4'", "`headers` cannot be `ip4`\n  hint: did you mean `ipv4`?"),
        ("'udp'", "`headers`: udp cannot follow ethernet"),
        ("'ipv4', 'icmpv6'", "`headers`: icmpv6 cannot follow ipv4"),
        ("'ipv4', 'udp', 'vxlan', 'ipv4'", "`headers`: ipv4 cannot follow vxlan"),
        ("{ type = 'raw', hex = '00' }, 'tcp'", "`headers`: the checksum of tcp needs an ipv4 or ipv6"),
        ("'ipv4', { type = 'gre', checksum_present = [0, 1] }", "`headers`: `checksum_present` cannot vary"),
        (&"'vlan', ".repeat(400), "`headers`: the headers are over 1536 bytes"),
    ] {
        let refusal = read(&format!("[streams.web]\nheaders = ['ethernet', {headers}]"), &second(2, "1pps"))
            .err()
            .unwrap();
        assert!(refusal.contains(&format!(":3: stream `web`: {wanted}")), "{refusal}");
    }
}

#[test]
fn a_stream_that_cannot_be_sent_is_named() {
    for (keys, wanted) in [
        ("rate = '1pps'", "it has no end"),
        ("count = 1", "it has no `rate`"),
        ("count = 0", "`count` cannot be 0"),
        ("count = 1\nrate = 10", "`rate` cannot be `10`"),
        ("count = 1\nrate = '50%'", "`rate`: these ports have no speed"),
        ("count = 1\nrate = '1Tpps'", "its `rate` comes to 1e12"),
        ("count = 1\nrate = '1pps'\nweight = 2", "`weight` does not go with `rate`"),
        ("count = 1\nrate = '2pps'\ntiming = 'burst'\nburst = 2\npeak = '1pps'", "its `peak` is under"),
        ("count = 1\nburst = 2", "`burst` does not go with"),
        ("to = 2", "there is no port `2`"),
        ("size = '64-99999'", "`size`: frames cannot be 99999 bytes"),
        ("next_hop = 'fd00::1'", "`next_hop`: there is no address from which to ask"),
        ("pcap = 'a.pcap'", "`headers` does not go with `pcap`"),
    ] {
        let refusal = read(&format!("[streams.web]\n{keys}\n{UDP}"), &options(2)).err().unwrap();
        assert!(refusal.contains(&format!("stream `web`: {wanted}")), "{refusal}");
    }
}

#[test]
fn no_change_of_one_value_causes_a_panic() {
    let good = "seed = 1\n[ports.0]\naddresses = '10.0.0.2'\n[streams.a]\nfrom = 0\nsize = 200\nweight = 1\ncount = 3\n\
                timing = 'burst'\nburst = 2\npeak = '1Gpps'\nstart = '1ms'\nheaders = [ 'ethernet' , \
                { type = 'ipv6' , src = { from = '::1' , step = 1 , count = 2 , every = 1 } , dst = { random = [ '::' , '::9' ] } } ]";
    let odd = [
        "0",
        "-1",
        "9223372036854775807",
        "1e308",
        "nan",
        "''",
        "[]",
        "{}",
        "true",
        "'365days'",
        "'1-0'",
        "'ffff::'",
        "'raw'",
    ];
    let (words, mut sent) = (Vec::from_iter(good.split_inclusive([' ', '\n'])), 0);
    for (place, value) in (0..words.len()).flat_map(|place| odd.map(|value| (place, value))) {
        let text = [&words[..place], &[value, &words[place][words[place].len() - 1..]], &words[place + 1..]]
            .concat()
            .concat();
        if let Ok(trial) = read(&text, &second(2, "10pps")) {
            sent +=
                trial.run(&mut crate::engine(&crate::cable(2), 1), &false.into(), None).unwrap().counts.sent;
        }
    }
    assert!(sent > 20, "{sent}");
}
