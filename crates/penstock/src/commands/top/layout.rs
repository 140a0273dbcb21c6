//! Which lines fit on a screen.

use ratatui::{
    style::{Style, Stylize},
    text::Line,
};

use super::rates::{Row, Section};

fn heading(section: &Section) -> Line<'_> {
    Line::from(&*section.heading).reversed()
}

fn row(row: &Row) -> Line<'_> {
    Line::styled(&*row.text, if row.is_idle { Style::new().dim() } else { Style::new() })
}

/// Every section, each with a fair share of `height`.
pub fn overview(sections: &[Section], height: usize) -> Vec<Line<'_>> {
    let mut shares = vec![0; sections.len()];
    let mut spare = height.saturating_sub(sections.len());
    for round in 0..height {
        for (share, _) in shares.iter_mut().zip(sections).filter(|(_, section)| section.rows.len() > round) {
            *share += spare.min(1);
            spare = spare.saturating_sub(1);
        }
    }
    let mut lines = Vec::new();
    for (key, (section, share)) in (1..).zip(sections.iter().zip(shares)) {
        lines.extend((key > 1 && spare + 1 >= sections.len()).then(Line::default));
        lines.push(heading(section));
        let has_note = share > 1 && share < section.rows.len();
        let mut shown: Vec<_> = (0..section.rows.len()).collect();
        shown.sort_by_key(|&n| section.rows[n].is_idle);
        shown.truncate(share - usize::from(has_note));
        shown.sort();
        lines.extend(shown.iter().map(|&n| row(&section.rows[n])));
        let note = format!("and {} more; press {key}", section.rows.len() - shown.len());
        lines.extend(has_note.then(|| Line::from(note).italic()));
    }
    lines
}

/// One section from row `first`, which is drawn back if that would leave lines empty.
pub fn alone<'a>(section: &'a Section, first: &mut usize, height: usize) -> Vec<Line<'a>> {
    *first = section.rows.len().saturating_sub(height.saturating_sub(1)).min(*first);
    [heading(section)].into_iter().chain(section.rows[*first..].iter().map(row)).take(height).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only row 7 is busy.
    fn section(name: &str, rows: usize) -> Section {
        let rows = (0..rows).map(|n| Row { text: format!("{name}{n}"), is_idle: n != 7 });
        Section { heading: name.into(), rows: rows.collect() }
    }

    fn text(lines: Vec<Line>) -> String {
        lines.iter().map(Line::to_string).collect::<Vec<_>>().join("|")
    }

    #[test]
    fn a_long_section_keeps_its_busy_rows_and_crowds_out_no_other() {
        let sections = [section("p", 500), section("w", 1), section("d", 0)];
        assert_eq!(text(overview(&sections, 7)), "p|p0|p7|and 498 more; press 1|w|w0|d");
        for height in 3..600 {
            assert!(overview(&sections, height).len() <= height);
        }
        assert_eq!(text(overview(&sections, 0)), "p|w|d");
    }

    #[test]
    fn scrolling_stops_at_the_last_row() {
        let mut first = usize::MAX;
        assert_eq!(text(alone(&section("p", 9), &mut first, 3)), "p|p7|p8");
        assert_eq!(first, 7);
        assert_eq!(text(alone(&section("p", 0), &mut first, 0)), "");
    }
}
