use penstock_report::{html, markdown, warnings};
use penstock_results::Row;

use crate::{assert_has, made_up::*};

fn ipv4(method: &str, mpps: f64) -> Row {
    rate(&cell("ipv4", "penstock"), method, mpps)
}

#[test]
fn rates_far_apart_are_blamed_on_the_widest_step() {
    let blamed = |rows: &[Row]| {
        let text = markdown(&[run_of(rows.to_vec())]);
        Some(text.split_once("widest step is down to ")?.1.split('.').next()?.to_string())
    };
    assert_eq!(blamed(&[ipv4("mrr", 10.0), ipv4("pdr", 9.0), ipv4("ndr", 8.1)]), None);
    assert_eq!(blamed(&[ipv4("mrr", 10.0), ipv4("pdr", 9.5), ipv4("ndr", 7.9)]).unwrap(), "NDR");
    assert_eq!(blamed(&[ipv4("mrr", 10.0), ipv4("pdr", 5.0), ipv4("ndr", 4.0)]).unwrap(), "PDR");
    assert_eq!(blamed(&[ipv4("mrr", 7.0), ipv4("binary", 10.0)]).unwrap(), "MRR");
    assert_eq!(blamed(&[limited(ipv4("ndr", 10.0)), ipv4("plr", 6.0)]).unwrap(), "soak");
    assert_eq!(blamed(&[ipv4("mrr", 10.0), limited(ipv4("pdr", 5.0))]), None);
    assert_eq!(blamed(&[ipv4("mrr", 10.0), rate(&cell("ipv4", "vpp"), "ndr", 2.0)]), None);
}

#[test]
fn a_sound_run_has_none() {
    let run = run_of([Row { regular: Some(true), stable: Some(true), ..ipv4("ndr", 10.0) }]);
    assert_has(&html(&[run]), &["<div class=\"warnings\"></div>"]);
}

#[test]
fn like_troubles_are_one_warning() {
    let mut run = full(1.0);
    run.finished = None;
    run.heading.build.insert("profile".into(), "debug".into());
    let search = run.measurements.iter_mut().find(|measurement| measurement.method == "mlr");
    search.unwrap().results[0].regular = Some(false);
    let rows = run.measurements.iter_mut().flat_map(|measurement| &mut measurement.results);
    for mrr in rows.filter(|row| row.method == "mrr" && row.mpps.is_some()) {
        (mrr.regular, mrr.stable) = (Some(false), Some(false));
    }
    let page = html(&[run]);
    assert_has(
        &page,
        &["The run is unfinished", "debug build", "1 result failed", "EAL: no free huge pages"],
    );
    assert_has(&page, &["far apart in 3 cells", "1 result from an irregular", "3 results from an unstable"]);
    assert_has(&page, &["results limited by the generator", "it cannot route (1 result)"]);
    assert_eq!(page.matches("class=\"warning").count() - page.matches("class=\"warnings").count(), 9);
}

#[test]
fn the_terminal_gets_a_line_for_each_cause_of_rates_far_apart() {
    let [line] = &warnings(&full(1.0))[..] else { panic!("not one line") };
    assert_has(line, &["penstock: MRR 37.0, PDR 35.5, NDR 24.9 Mpps, and in 2 more cells", "brief stalls"]);
    assert!(warnings(&run_of([limited(ipv4("mrr", 10.0)), ipv4("pdr", 9.0)])).is_empty());
}

#[test]
fn caveats_are_listed_and_mark_all_that_rests_on_them() {
    let own = |workload, caveat: Option<&str>| Row {
        caveats: Vec::from_iter(caveat.map(String::from)),
        ..rate(&cell(workload, "penstock"), "mrr", 10.0)
    };
    let peer = |workload| paired(rate(&cell(workload, "ovs"), "mrr", 2.0), 5.0);
    let away = [own("a", Some("It was away for 9%.")), own("b", Some("It was away for 12.5%."))];
    let runs = [run_of(away.into_iter().chain([own("c", None), peer("a"), peer("c")]))];
    let warning = "† 2 results of penstock with a caveat.** For example: It was away for 9%.";
    assert_has(
        &markdown(&runs),
        &["| a | 10.0† | 5.0×† (4.8–5.1) |", "| c | 10.0 | 5.0× (4.8–5.1) |", warning],
    );
    assert_has(&html(&runs), &["<b>5.0×†</b>", "b, penstock, MRR: It was away for 12.5%.", "ovs: 2.00 Mpps"]);
}

#[test]
fn the_goals_of_a_failed_search_share_one_log() {
    let (error, log) = (Some("it died".into()), Some("its last words".into()));
    let ndr = Row { error, log, ..bare(&cell("ipv4", "ovs"), "ndr") };
    let page = html(&[run_of([ndr.clone(), Row { method: "pdr".into(), ..ndr }])]);
    assert_has(&page, &["2 results failed", "ipv4, ovs, NDR, PDR: it died"]);
    assert_eq!(page.matches("its last words").count(), 1);
}
