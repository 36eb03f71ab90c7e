//! Reading JSON that a tenant wrote, into types and without building a tree of it.
//!
//! `serde_json::Value` is not safe for that. It takes a map with the key `$serde_json::private::RawValue` for an
//! instruction, it fails on deep nesting, and it needs fifty times the memory of a long list of small objects. Here
//! whatever has not been asked for stays a slice of the input, and lists are visited one item at a time.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Number, Value, value::RawValue};

/// How deep [`Raw::canonical`] and [`Raw::to_value`] go. Each level reads what is below it once more, and a pod
/// template has about a dozen.
const MAX_DEPTH: usize = 24;

/// A piece of JSON that has not been decoded. A missing field and `null` are the same.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Raw<'a>(#[serde(borrow)] Option<&'a RawValue>);

/// A string that is borrowed from the input unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Raw<'a> {
    /// Checks the syntax of a whole document.
    pub fn parse(json: &'a [u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(json)
    }

    /// The JSON text.
    pub fn as_json(self) -> &'a str {
        self.0.map_or("null", RawValue::get)
    }

    /// Whether it is missing or `null`.
    pub fn is_null(self) -> bool {
        self.0.is_none()
    }

    /// Whether it is an object.
    pub fn is_object(self) -> bool {
        self.as_json().starts_with('{')
    }

    /// Whether it is a list.
    pub fn is_list(self) -> bool {
        self.as_json().starts_with('[')
    }

    /// It as a `T`, unless it is something else.
    pub fn decode<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0?.get()).ok()
    }

    /// It as a `T`, or the default if it is something else.
    pub fn or_default<T: Deserialize<'a> + Default>(self) -> T {
        self.decode().unwrap_or_default()
    }

    /// The string that it is.
    pub fn text(self) -> Option<Cow<'a, str>> {
        self.decode::<Text>().map(|text| text.0)
    }

    /// Visits each field, if it is an object.
    pub fn each_field(self, visit: impl FnMut(Cow<'a, str>, Raw<'a>)) {
        if self.is_object() {
            // The syntax has been checked, and the visitor takes any value.
            serde_json::Deserializer::from_str(self.as_json()).deserialize_map(Fields(visit)).ok();
        }
    }

    /// Visits each item, if it is a list.
    pub fn each_item(self, visit: impl FnMut(Raw<'a>)) {
        if self.is_list() {
            serde_json::Deserializer::from_str(self.as_json()).deserialize_seq(Items(visit)).ok();
        }
    }

    /// The field of this name.
    pub fn field(self, name: &str) -> Self {
        let mut found = Self::default();
        self.each_field(|key, value| {
            if key == name {
                found = value;
            }
        });
        found
    }

    /// The string in the field of this name, as of a label or an annotation.
    pub fn text_of(self, name: &str) -> Option<Cow<'a, str>> {
        self.field(name).text()
    }

    /// The text with sorted keys, no white space and only the escapes that JSON needs. Stored states hold digests of
    /// this form, so it must not change.
    pub fn canonical(self) -> String {
        let mut text = String::with_capacity(self.as_json().len());
        self.write_canonical(&mut text, 0);
        text
    }

    fn write_canonical(self, out: &mut String, depth: usize) {
        let json = self.as_json();
        match json.as_bytes()[0] {
            b'{' if depth < MAX_DEPTH => {
                let mut fields = Vec::new();
                self.each_field(|name, value| fields.push((name, value)));
                fields.sort_by(|(one, _), (other, _)| one.cmp(other));
                out.push('{');
                for (name, value) in fields {
                    out.push_str(&Value::from(name).to_string());
                    out.push(':');
                    value.write_canonical(out, depth + 1);
                    out.push(',');
                }
                close(out, '}');
            }
            b'[' if depth < MAX_DEPTH => {
                out.push('[');
                self.each_item(|item| {
                    item.write_canonical(out, depth + 1);
                    out.push(',');
                });
                close(out, ']');
            }
            b'"' if json.contains('\\') => out.push_str(&self.to_value().to_string()),
            b'-' | b'0'..=b'9' if json.contains(['.', 'e', 'E']) => out.push_str(&self.to_value().to_string()),
            _ => out.push_str(json),
        }
    }

    /// The whole of it as a tree, for a subcommand that looks at one object. What is nested very deeply is `null`.
    pub fn to_value(self) -> Value {
        self.to_value_at(0)
    }

    fn to_value_at(self, depth: usize) -> Value {
        match self.as_json().as_bytes()[0] {
            b'{' | b'[' if depth >= MAX_DEPTH => Value::Null,
            b'{' => {
                let mut fields = serde_json::Map::new();
                self.each_field(|name, value| {
                    fields.insert(name.into_owned(), value.to_value_at(depth + 1));
                });
                Value::Object(fields)
            }
            b'[' => {
                let mut items = Vec::new();
                self.each_item(|item| items.push(item.to_value_at(depth + 1)));
                Value::Array(items)
            }
            b'"' => self.text().into(),
            b't' | b'f' => self.decode::<bool>().into(),
            _ => self.decode::<Number>().into(),
        }
    }
}

/// Ends an object or a list, in place of the comma after its last member.
fn close(out: &mut String, bracket: char) {
    if out.ends_with(',') {
        out.pop();
    }
    out.push(bracket);
}

struct Fields<F>(F);

impl<'a, F: FnMut(Cow<'a, str>, Raw<'a>)> Visitor<'a> for Fields<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<(), M::Error> {
        while let Some((Text(name), value)) = map.next_entry()? {
            (self.0)(name, value);
        }
        Ok(())
    }
}

struct Items<F>(F);

impl<'a, F: FnMut(Raw<'a>)> Visitor<'a> for Items<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<S: SeqAccess<'a>>(mut self, mut list: S) -> Result<(), S::Error> {
        while let Some(item) = list.next_element()? {
            (self.0)(item);
        }
        Ok(())
    }
}

/// A field that counts as absent if it has another type. The schema of a custom kind may allow anything anywhere.
#[derive(Default)]
pub struct Lenient<T>(pub T);

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Raw::deserialize(deserializer)?.or_default()))
    }
}

impl<T> Deref for Lenient<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A list of `T` that is decoded one item at a time, so that its length costs no memory.
#[derive(Default, Deserialize)]
#[serde(transparent, bound = "'de: 'a")]
pub struct List<'a, T> {
    /// The list as it was written.
    pub raw: Raw<'a>,
    #[serde(skip)]
    item: PhantomData<T>,
}

impl<'a, T: Deserialize<'a> + Default> List<'a, T> {
    /// Visits each item with its position. One of another type is the default.
    pub fn each(&self, mut visit: impl FnMut(usize, T)) {
        let mut position = 0;
        self.raw.each_item(|item| {
            visit(position, item.or_default());
            position += 1;
        });
    }

    /// The first item that is `wanted`.
    pub fn find(&self, wanted: impl Fn(&T) -> bool) -> Option<T> {
        let mut found = None;
        self.each(|_, item| {
            if found.is_none() && wanted(&item) {
                found = Some(item);
            }
        });
        found
    }
}
