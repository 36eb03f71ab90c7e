//! The names of objects and namespaces on the command line.

/// Reads the name of an object or a namespace.
pub fn parse(text: &str) -> Result<String, String> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    if text.starts_with(plain) && text.chars().all(|c| plain(c) || "-.".contains(c)) {
        Ok(text.to_owned())
    } else {
        Err(format!("{text:?} is not a name: expected lower-case letters, digits, hyphens and dots"))
    }
}
