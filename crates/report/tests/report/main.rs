//! Reports of made-up runs.

mod browser;
mod comparison;
mod distort;
mod figures;
mod findings;
mod isolation;
mod made_up;
mod methods;
mod rendered;
mod robustness;
mod services;
mod warnings;

#[track_caller]
fn assert_has(text: &str, wanted: &[&str]) {
    for wanted in wanted {
        let body = text.split("</style>").last().unwrap();
        assert!(body.contains(wanted), "no {wanted:?} in {}", body.chars().take(6000).collect::<String>());
    }
}
