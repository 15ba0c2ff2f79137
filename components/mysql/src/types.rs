//! MySQL's column types, in the table layer's terms. What those cannot express, the server checks.

use freshet_table::ColumnType;

/// 0001-01-01 to 9999-12-31.
const DAYS: std::ops::RangeInclusive<i32> = -719_162..=2_932_896;

/// `declared` is a column's `COLUMN_TYPE`, such as `decimal(10,2) unsigned`. `last_second` is the
/// latest `TIMESTAMP`.
pub(crate) fn column_type(declared: &str, last_second: i64) -> ColumnType {
    let name = declared.split(['(', ' ']).next().unwrap_or_default();
    let arguments = declared
        .split_once('(')
        .and_then(|(_, rest)| rest.rsplit_once(')'))
        .unwrap_or_default()
        .0;
    let argument = |index| {
        arguments
            .split(',')
            .nth(index)
            .and_then(|text| text.parse::<usize>().ok())
    };
    let small = |index| {
        argument(index)
            .and_then(|number| u8::try_from(number).ok())
            .unwrap_or(0)
    };
    let integer = |bits: u32| match declared.contains("unsigned") {
        true => ColumnType::Int(0..=(1 << bits) - 1),
        false => ColumnType::Int(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
    };
    let length = match name {
        "char" | "varchar" | "binary" | "varbinary" | "bit" => argument(0).unwrap_or(1),
        "tinytext" | "tinyblob" => 0xff,
        "text" | "blob" => 0xffff,
        "mediumtext" | "mediumblob" => 0xff_ffff,
        _ => usize::MAX,
    };
    match name {
        "tinyint" => integer(8),
        "smallint" => integer(16),
        "mediumint" => integer(24),
        "int" => integer(32),
        "bigint" => integer(64),
        "bit" => ColumnType::Int(0..=(1 << length.min(64)) - 1),
        "year" => ColumnType::Int(1901..=2155),
        "float" => ColumnType::Float32,
        "double" => ColumnType::Float64,
        "decimal" => ColumnType::Decimal {
            precision: small(0),
            scale: small(1),
        },
        "date" => ColumnType::Date(DAYS),
        "datetime" => ColumnType::WallClock { digits: small(0) },
        "timestamp" => ColumnType::Time {
            digits: small(0),
            zone: None,
            range: 1..=last_second,
        },
        "enum" => ColumnType::Enum(labels(arguments).into_iter().zip(1..).collect()),
        "json" => ColumnType::Json,
        "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => {
            ColumnType::Bytes { max_bytes: length }
        }
        // How many bytes text takes depends on the column's character set. TIME, SET, UUID and
        // INET6 are text too.
        _ => ColumnType::Text {
            max_chars: length,
            max_bytes: usize::MAX,
        },
    }
}

/// Reads `'a','it''s'`.
fn labels(list: &str) -> Vec<String> {
    let mut labels = Vec::new();
    let mut characters = list.chars().peekable();
    while characters.any(|character| character == '\'') {
        let mut label = String::new();
        while let Some(character) = characters.next() {
            label.push(match character {
                '\'' if characters.next_if_eq(&'\'').is_none() => break,
                '\\' => match characters.next() {
                    Some('0') => '\0',
                    Some('n') => '\n',
                    Some('r') => '\r',
                    other => other.unwrap_or('\\'),
                },
                other => other,
            });
        }
        labels.push(label);
    }
    labels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_are_read() {
        let labels = ["a,b", "it's", "", "\\)\n"]
            .map(String::from)
            .into_iter()
            .zip(1..)
            .collect();
        for (declared, expected) in [
            (
                "bigint(20) unsigned zerofill",
                ColumnType::Int(0..=u64::MAX.into()),
            ),
            ("mediumint", ColumnType::Int(-8_388_608..=8_388_607)),
            ("bit(3)", ColumnType::Int(0..=7)),
            (
                "decimal(65,30) unsigned",
                ColumnType::Decimal {
                    precision: 65,
                    scale: 30,
                },
            ),
            (
                "datetime /* mariadb-5.3 */",
                ColumnType::WallClock { digits: 0 },
            ),
            ("varbinary(300)", ColumnType::Bytes { max_bytes: 300 }),
            (r"enum('a,b','it''s','','\\)\n')", ColumnType::Enum(labels)),
        ] {
            assert_eq!(column_type(declared, 0), expected, "{declared}");
        }
    }
}
