//! The keys of the objects that the exporter writes.
//!
//! A resumed replay must arrive at the keys that an earlier release gave, so their derivation never
//! changes.

use freshet_model::{Signal, Token};
use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use serde::Deserialize;

/// MinIO, and a file system that an archive is copied to, take no longer name.
const LONGEST_FOLDER: usize = 255;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum IdKind {
    #[default]
    #[serde(rename = "")]
    Number,
    Uuidv7,
}

/// What sets an object apart from the others in its folder.
#[derive(Clone, Copy)]
pub(super) enum Id {
    /// Nine digits drawn from the token. Another object may have the same.
    Short(Token),
    /// No other data has this id.
    Unique(Token, Timestamp),
}

pub(super) struct Keys {
    pub base_prefix: String,
    pub prefix: String,
    pub partition_format: String,
    pub file_prefix: String,
    pub id_kind: IdKind,
    pub extension: String,
}

impl Keys {
    /// An id for live data.
    pub fn fresh_id(&self) -> Id {
        match self.id_kind {
            IdKind::Number => Id::Short(Token::fresh()),
            IdKind::Uuidv7 => Id::Unique(Token::fresh(), Timestamp::now()),
        }
    }

    /// The folder in which partitions begin. `tenant` stands in for the prefix.
    pub fn root(&self, tenant: Option<&str>) -> String {
        folder(&[&self.base_prefix, tenant.unwrap_or(&self.prefix)])
    }

    pub fn partition(
        &self,
        root: &str,
        time: Timestamp,
        zone: &TimeZone,
    ) -> Result<String, jiff::Error> {
        Ok(folder(&[
            root,
            &strtime::format(
                &self.partition_format,
                &time.to_zoned_datetime(zone.clone()),
            )?,
        ]))
    }

    pub fn key(&self, partition: &str, signal: Signal, id: Id) -> String {
        // A fresh token has some fixed bits, and its hash has none.
        let bits = |token: Token| *token.child("key").as_bytes();
        let id = match (id, self.id_kind) {
            (Id::Short(token), _) => {
                (100_000_000 + u128::from_be_bytes(bits(token)) % 899_999_999).to_string()
            }
            (Id::Unique(token, _), IdKind::Number) => token.to_string(),
            (Id::Unique(token, time), IdKind::Uuidv7) => {
                let millis = time.as_millisecond().max(0).cast_unsigned();
                let bits = bits(token);
                let random = std::array::from_fn(|index| bits[index]);
                uuid::Builder::from_unix_timestamp_millis(millis, &random)
                    .into_uuid()
                    .to_string()
            }
        };
        format!(
            "{partition}{}{signal}_{id}{}",
            self.file_prefix, self.extension
        )
    }
}

/// Joins `parts` into a path that is empty or ends in a slash. As in Go, a leading slash stays and
/// others collapse.
pub(super) fn folder(parts: &[&str]) -> String {
    let rooted = parts
        .iter()
        .find(|part| !part.is_empty())
        .is_some_and(|first| first.starts_with('/'));
    let names = parts
        .iter()
        .flat_map(|part| part.split('/'))
        .filter(|name| !matches!(*name, "" | "."));
    rooted
        .then_some("/")
        .into_iter()
        .chain(names.flat_map(|name| [name, "/"]))
        .collect()
}

/// A sender's text as the name of exactly one folder. Different texts get different names.
pub(super) fn folder_name(text: &str) -> String {
    let only_dots = text.trim().bytes().all(|byte| byte == b'.');
    let mut name = String::new();
    for character in text.chars() {
        if only_dots
            || character.is_control()
            || matches!(character, '/' | '\\' | '%' | '\u{fffe}' | '\u{ffff}')
        {
            name.extend(
                character
                    .encode_utf8(&mut [0; 4])
                    .bytes()
                    .map(|byte| format!("%{byte:02X}")),
            );
        } else {
            name.push(character);
        }
        if name.len() > LONGEST_FOLDER {
            let digest = format!("%-{}", Token::default().child(text));
            name.truncate(name.floor_char_boundary(LONGEST_FOLDER - digest.len()));
            return name + &digest;
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn paths_are_cleaned_as_in_go() {
        assert_eq!(
            folder(&["prod/eu/", "/otel//", "./2024"]),
            "prod/eu/otel/2024/"
        );
        assert_eq!(folder(&["", "/otel"]), "/otel/");
        assert_eq!(folder(&["", ""]), "");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_value_is_one_folder_of_its_own(
            start in "(|é{120,130})",
            one in "(\\.|/|%|2F|\n|a){1,4}",
            other in "(\\.|/|%|2F|\n|a){1,4}",
        ) {
            let [name, other_name] = [&one, &other].map(|end| folder_name(&format!("{start}{end}")));
            prop_assert!(name.len() <= LONGEST_FOLDER && !name.contains(['/', '\n']) && name != "..");
            prop_assert_eq!(folder(&["base", &name]), format!("base/{name}/"));
            prop_assert_eq!(name == other_name, one == other);
        }
    }
}
