//! Finds what would keep a device's files from opening, and changes none of them.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::Path,
};

use penstock_packet::pcap::Error;
use rustix::fs::Access;

use super::{
    Spec,
    identity::{self, end_of_links},
    source::begin_reading,
};
use crate::{
    SpecError,
    paths::{check_file, check_folder},
};

pub(crate) fn check_together(specs: &[(usize, &Spec)]) -> Result<(), (usize, SpecError)> {
    identity::check_distinct(specs)?;
    specs.iter().try_for_each(|&(index, spec)| check_files(spec).map_err(|error| (index, error)))
}

fn check_files(spec: &Spec) -> Result<(), SpecError> {
    if let Some(path) = &spec.rx {
        let hint = "give `rx` a pcap or pcapng file of Ethernet frames, or a pipe";
        check_input(path)
            .map_err(|why| SpecError::new(format!("cannot read `{}`: {why}", path.display()), hint))?;
    }
    if let Some(path) = &spec.tx {
        let hint = "give `tx` a file of its own, in a directory that exists and that this user may write to";
        check_output(path)
            .map_err(|why| SpecError::new(format!("cannot write `{}`: {why}", path.display()), hint))?;
    }
    Ok(())
}

fn check_input(path: &Path) -> Result<(), String> {
    check_file(path, Access::READ_OK)?;
    // Looking into a pipe would wait, and use up what it read.
    if path.is_file() {
        let begin = || begin_reading(&File::open(path)?).map(drop);
        begin().map_err(|error: Error| error.to_string())?;
    }
    Ok(())
}

fn check_output(path: &Path) -> Result<(), String> {
    if fs::metadata(path).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        check_folder(&end_of_links(path), Access::WRITE_OK | Access::EXEC_OK)
    } else if identity::is_stream(path, io::stderr()) {
        Err("it is standard error, where the log goes".into())
    } else {
        check_file(path, Access::WRITE_OK)
    }
}
