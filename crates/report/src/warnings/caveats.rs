//! What the lab said against its own figures.

use penstock_results::Row;

use super::{Case, Warning};
use crate::{
    estimate::DAGGER,
    number::counted,
    view::{View, group},
};

/// One for each sentence. Those that differ only in their numbers count as one.
pub fn warnings(view: &View) -> Vec<Warning> {
    let warning = |alike: Vec<(&Row, &String)>| {
        let devices = group(alike.iter().map(|(row, _)| row.cell.device.as_str()), |device| *device);
        let devices = devices.iter().map(|same| same[0]).collect::<Vec<_>>().join(", ");
        let title = format!("{DAGGER} {} of {devices} with a caveat", counted(alike.len(), "result"));
        let first = alike[0].1;
        let lead = if alike.iter().all(|each| each.1 == first) { "" } else { "For example: " };
        let case = |(row, caveat)| Case { text: format!("{}: {caveat}", view.name(row, &[])), log: None };
        Warning::new(title, format!("{lead}{first}"), alike.into_iter().map(case).collect())
    };
    let caveats = view.run.rows().flat_map(|row| row.caveats.iter().map(move |caveat| (row, caveat)));
    let wording = |caveat: &str| caveat.replace(|character: char| !character.is_alphabetic(), "");
    group(caveats, |each| wording(each.1)).into_iter().map(warning).collect()
}
