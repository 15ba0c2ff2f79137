//! What a row lacks of its record, apart from attributes and the body.

use freshet_model::{Cell, Signal};
use serde_json::{Map, Value};

use crate::builtin::{self, DETAILS};
use crate::record::{Record, TAG, entries};

/// A record, and the cells of it that fill a row.
pub(crate) struct Unstored<'r, 'a> {
    pub signal: Signal,
    pub record: &'r Record<&'a Cell>,
    pub row: &'r [&'a Cell],
    /// The attributes that the container's name holds.
    pub naming: &'r [String],
}

impl<'a> Unstored<'_, 'a> {
    /// The names of the built-in fields that have a value, and that no column holds.
    pub fn built_in(&self) -> impl Iterator<Item = &'static str> {
        self.fields()
            .filter(|(name, cell)| self.is_lost(name, cell))
            .map(|(name, _)| name)
    }

    /// The same for the record's time and for what Fluentd sent around its fields.
    pub fn envelope(&self) -> Vec<&'a str> {
        let Record {
            fields,
            time,
            notes,
            ..
        } = *self.record;
        let mut lost = Vec::new();
        if *time != Cell::Null && !self.row.contains(&time) {
            lost.push("time");
        }
        if !self.holds(fields) {
            for (key, cell) in entries(notes) {
                let is_held = self.naming.contains(key) || (key == TAG && self.row.contains(&cell));
                if !is_held {
                    lost.push(key.as_str());
                }
            }
        }
        lost
    }

    fn is_lost(&self, name: &str, cell: &Cell) -> bool {
        if *cell == Cell::Null || self.holds(cell) {
            return false;
        }
        match (name, cell) {
            // These say how the record travelled, or repeat a part of another field.
            ("observed_time" | "body_type" | "service_name", _) => false,
            // These are what a reader assumes.
            ("monotonic", Cell::Bool(monotonic)) => *monotonic,
            ("kind", Cell::Text(kind)) => kind != "Unspecified",
            ("status_code", Cell::Text(code)) => code != "Unset",
            ("metric_type", Cell::Text(kind)) => kind != "gauge",
            (_, cell) if builtin::is_infinite(cell) => !self.holds_field(DETAILS),
            ("duration", _) => !self.holds_field("end_time"),
            ("end_time", _) => !self.holds_field("duration"),
            ("value", _) => !self.holds_field("int_value"),
            ("int_value", _) => !self.holds_field("value"),
            ("resource", Cell::Text(json)) => !self.holds_each_attribute(json),
            _ => true,
        }
    }

    fn holds_each_attribute(&self, resource: &str) -> bool {
        let is_held = |key: &String| {
            self.naming.contains(key) || (key == "service.name" && self.holds_field("service_name"))
        };
        serde_json::from_str::<Map<String, Value>>(resource)
            .is_ok_and(|map| map.keys().all(is_held))
    }

    fn fields(&self) -> impl Iterator<Item = (&'static str, &'a Cell)> + use<'a> {
        let values: &'a [Cell] = if let Cell::List(values) = self.record.built_in {
            values
        } else {
            &[]
        };
        builtin::fields(self.signal)
            .map(|(name, _)| name)
            .zip(values)
    }

    fn holds_field(&self, wanted: &str) -> bool {
        self.fields()
            .any(|(name, cell)| name == wanted && self.holds(cell))
    }

    /// This very cell, and not one that happens to be equal.
    fn holds(&self, cell: &Cell) -> bool {
        self.row.iter().any(|held| std::ptr::eq(*held, cell))
    }
}
