//! Reading annotation values, and noting those that cannot be read.

use std::{fmt::Display, str::FromStr};

use jiff::SignedDuration;
use strum::VariantNames;

use crate::{duration, text::printable};

pub(super) type Annotations<'a> = &'a [(String, String)];

/// The annotations of a workload and of its pod template.
pub(super) struct Reader<'a> {
    pub own: Annotations<'a>,
    pub template: Annotations<'a>,
    pub problems: Vec<String>,
}

pub(super) fn find<'a>(annotations: Annotations<'a>, name: &str) -> Option<&'a str> {
    annotations.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
}

/// Go's `strconv.ParseBool`.
pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

impl<'a> Reader<'a> {
    /// The workload's own value, else its pod template's. An empty value is none.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        find(self.own, name).or_else(|| find(self.template, name)).map(str::trim).filter(|value| !value.is_empty())
    }

    pub fn report(&mut self, name: &str, value: &str, what: impl Display) {
        let shown = &value[..value.floor_char_boundary(80)];
        let problem = format!("{name}: {shown:?}{} {what}", if shown.len() < value.len() { "..." } else { "" });
        // A parser's message may quote the value.
        let problem = printable(&problem).into_owned();
        if self.problems.len() < 10 && !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    /// The parsed value. If it cannot be parsed, that is reported along with what happens `instead`.
    pub fn read<T, E: Display>(
        &mut self,
        name: &str,
        instead: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Option<T> {
        let value = self.get(name)?;
        parse(value).map_err(|error| self.report(name, value, format_args!("cannot be read: {error}; {instead}"))).ok()
    }

    pub fn duration(&mut self, name: &str, instead: &str) -> Option<SignedDuration> {
        self.read(name, instead, duration::parse)
    }

    pub fn choice<T: FromStr + VariantNames + Display>(&mut self, name: &str, default: T) -> T {
        let parse = |text: &str| text.parse().map_err(|_| format!("expected one of {}", T::VARIANTS.join(", ")));
        self.read(name, &format!("{default} is used"), parse).unwrap_or(default)
    }

    /// Reports the annotation, if it is there, as having no effect.
    pub fn idle(&mut self, name: &str, why: &str) {
        if let Some(value) = self.get(name) {
            self.report(name, value, format_args!("has no effect {why}"));
        }
    }
}
