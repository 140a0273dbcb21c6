use penstock_report::{html, markdown};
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
    run.measurements[1].results[0].regular = Some(false);
    let page = html(&[run]);
    assert_has(
        &page,
        &["The run is unfinished", "debug build", "1 result failed", "EAL: no free huge pages"],
    );
    assert_has(&page, &["far apart in 3 cells", "1 result from an irregular", "3 results from an unstable"]);
    assert_has(&page, &["results limited by the generator", "it cannot route (1 result)"]);
    assert_eq!(page.matches("class=\"warning").count() - page.matches("class=\"warnings").count(), 8);
}
