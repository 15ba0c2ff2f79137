//! Which columns a file has, and what they hold.

use freshet_model::view::Kind;
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::ColumnDescriptor;

use super::roles::{ROLES, Role, kind_of, plain, role_of};
use crate::parquet::{Error, LAYOUT, LAYOUT_KEY};

/// The steps of a path that only say how a list or a map is stored.
const PLUMBING: [&str; 8] = [
    "list",
    "element",
    "item",
    "array",
    "array_element",
    "bag",
    "key_value",
    "entries",
];

/// No other layout has all of these.
const OLDER_OTLP2PARQUET: [&str; 3] = ["timestamptime", "observedtimestamp", "servicenamespace"];

/// A column as people see it. A map is stored as two.
#[derive(Clone)]
pub(in crate::parquet) struct Source {
    pub name: String,
    pub values: usize,
    pub keys: Option<usize>,
}

pub(in crate::parquet) struct Layout {
    pub kind: Kind,
    pub by_role: [Option<Source>; ROLES],
    /// Those without a role, which become attributes.
    pub others: Vec<Source>,
    /// We have written it.
    pub is_ours: bool,
    /// Every body is JSON, even one that is text.
    pub has_json_bodies: bool,
}

impl Layout {
    pub fn of(file: &FileMetaData) -> Result<Self, Error> {
        let mut notes = file.key_value_metadata().into_iter().flatten();
        let version = notes
            .find(|note| note.key == LAYOUT_KEY)
            .and_then(|note| note.value.clone());
        if let Some(later) = version
            .as_ref()
            .filter(|version| version.parse() != Ok(LAYOUT))
        {
            return Err(Error::LaterLayout(later.escape_debug().to_string()));
        }
        let sources = sources(file.schema_descr().columns().iter().map(|column| &**column));
        let names = Vec::from_iter(sources.iter().map(|source| plain(&source.name)));
        let mut layout = Self {
            kind: kind_of(&names).ok_or(Error::UnknownColumns)?,
            by_role: [const { None }; ROLES],
            others: Vec::new(),
            is_ours: version.is_some(),
            has_json_bodies: OLDER_OTLP2PARQUET
                .iter()
                .all(|sign| names.iter().any(|name| name == sign)),
        };
        for (source, name) in sources.into_iter().zip(names) {
            match role_of(&name, layout.kind) {
                Some(Role::Derived) => {}
                Some(role) if layout.by_role[role as usize].is_none() => {
                    layout.by_role[role as usize] = Some(source)
                }
                _ => layout.others.push(source),
            }
        }
        Ok(layout)
    }

    /// The number of the stored column that has `role`.
    pub fn column(&self, role: Role) -> Option<usize> {
        Some(self.by_role[role as usize].as_ref()?.values)
    }
}

fn sources<'a>(columns: impl Iterator<Item = &'a ColumnDescriptor>) -> Vec<Source> {
    let mut sources = Vec::<Source>::new();
    for (number, column) in columns.enumerate() {
        let (first, rest) = match column.path().parts() {
            [first, rest @ ..] => (first.as_str(), rest),
            [] => continue,
        };
        let steps = rest
            .iter()
            .map(String::as_str)
            .filter(|step| !PLUMBING.contains(step));
        let name = Vec::from_iter(std::iter::once(first).chain(steps)).join(".");
        let map = name.strip_suffix(".value").or(name.strip_suffix(".values"));
        let is_its_keys = |keys: &&mut Source| {
            let of_keys = keys
                .name
                .strip_suffix(".key")
                .or(keys.name.strip_suffix(".keys"));
            column.max_rep_level() > 0 && map.is_some() && of_keys == map
        };
        match sources.last_mut().filter(is_its_keys) {
            Some(keys) => {
                *keys = Source {
                    name: map.unwrap_or_default().to_owned(),
                    values: number,
                    keys: Some(keys.values),
                }
            }
            None => sources.push(Source {
                name,
                values: number,
                keys: None,
            }),
        }
    }
    sources
}
