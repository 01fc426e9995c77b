//! A memory's `metadata_json`, to and from any serde type.
//!
//! A `serde_json::Value` keeps every 64-bit integer. For larger ones, use an `i128` field or turn
//! on serde_json's `arbitrary_precision`.

use serde::{Deserialize, Serialize};

/// Gives the `metadata_json` of a map, a struct or a `serde_json::Value`.
pub fn encode(value: &impl Serialize) -> serde_json::Result<String> {
    serde_json::to_string(value)
}

/// Reads a `metadata_json`. A memory without one gives an empty object.
pub fn decode<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<T> {
    serde_json::from_str(if text.is_empty() { "{}" } else { text })
}
