//! Files in the repository.

use std::path::{Path, PathBuf};

/// Makes a path in the repository absolute.
pub fn in_repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("a member of a workspace").join(path)
}

/// The text of a file in the repository.
pub fn repository_file(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}
