//! Runs that are odd, huge or hostile.

use penstock_report::{html, markdown};
use penstock_results::{Cell, Measurement, Row, Run};

use crate::{
    assert_has,
    distort::{MARKUP, with_numbers, with_suffix},
    made_up::*,
};

#[test]
fn no_number_comes_out_as_nan() {
    let numbers = [(0.0, 0), (-1.0, 1), (1e-310, 1), (100.0, 0), (1e29, u64::MAX), (f64::MAX, u64::MAX)];
    let mut runs: Vec<_> = numbers.into_iter().map(|(number, count)| with_numbers(number, count)).collect();
    let odd = |number| Row {
        white_box: Some(white_box(number)),
        ..paired(rate(&cell("a", "b"), "mrr", number), number)
    };
    runs.extend([f64::NAN, f64::INFINITY].map(|number| run_of([odd(number), compute(number)])));
    runs.push(Run { measurements: vec![Measurement::default()], ..Run::default() });
    runs.push(run_of([Row::default()]));
    for run in runs {
        let pair = [run, full(1.0)];
        let swapped = [pair[1].clone(), pair[0].clone()];
        for text in [html(&pair), html(&swapped), markdown(&pair), markdown(&swapped), markdown(&pair[..1])] {
            let mut words = text.split(|character: char| !character.is_ascii_alphabetic());
            assert_eq!(words.find(|word| word.contains("NaN") || word.ends_with("inf")), None);
        }
    }
}

#[test]
fn markup_stays_text_in_markdown() {
    let runs = [with_suffix(MARKUP), with_suffix(MARKUP)];
    for text in [markdown(&runs), markdown(&runs[..1])] {
        assert_has(
            &text,
            &[r"&lt;img id=injected src=x onerror='window.ran=1'&gt;\|\`\*\[link\](x) \# &amp;amp;"],
        );
        assert!(!text.contains('<') && !text.contains("\n#") && !text.contains("[link]"));
        let tables: Vec<_> = text.split("\n\n").filter(|block| block.starts_with('|')).collect();
        assert!(tables.len() > 4);
        for table in tables {
            let widths: Vec<_> =
                table.lines().map(|line| line.replace(r"\|", "").matches('|').count()).collect();
            assert!(widths.len() > 2 && widths.iter().all(|&width| width == widths[0]));
        }
    }
}

#[test]
fn two_thousand_rows_are_all_there_but_mostly_folded() {
    let row = |index: u32| {
        let base = cell(
            &format!("workload-{}", index / 200),
            ["penstock", "l3fwd", "ovs", "vpp"][index as usize % 4],
        );
        let size = Some((64 << (index / 4 % 5)).to_string());
        limited(rate(&Cell { size, workers: 1 + index / 20 % 10, ..base }, "mrr", f64::from(index + 1)))
    };
    let page = html(&[run_of((0..2000).map(row))]);
    assert_eq!(page.matches("class=\"track").count(), 2000);
    assert_has(&page, &["2,000 results limited by the generator", "more charts", "table of 2,000 rows"]);
    let open = page.split("<section").map(|section| section.split("more charts").next().unwrap());
    assert_eq!(open.map(|open| open.matches("<figure").count()).sum::<usize>(), 18);
}
