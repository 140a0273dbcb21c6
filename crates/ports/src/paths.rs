//! What can be told of a path without opening it.

use std::{fs, os::unix::fs::FileTypeExt, path::Path};

use rustix::fs::{Access, AtFlags, CWD, accessat};

/// Says why not, unless the existing file at `path` could be opened for `access`.
pub(crate) fn check_file(path: &Path, access: Access) -> Result<(), String> {
    match fs::metadata(path).map_err(|error| error.to_string())?.file_type() {
        kind if kind.is_dir() => Err("it is a directory".into()),
        kind if kind.is_socket() => Err("it is a socket".into()),
        _ => accessat(CWD, path, access, AtFlags::EACCESS).map_err(|error| error.to_string()),
    }
}

/// Says why not, unless `path` names a file in a directory that allows `access`.
pub(crate) fn check_folder(path: &Path, access: Access) -> Result<(), String> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let text = path.as_os_str().as_encoded_bytes();
    if text.ends_with(b"/") || text.ends_with(b"/.") {
        return Err("it names a directory".into());
    } else if !folder.is_dir() {
        return Err(format!("there is no directory `{}`", folder.display()));
    }
    accessat(CWD, folder, access, AtFlags::EACCESS)
        .map_err(|error| format!("`{}`: {error}", folder.display()))
}
