use jiff::Timestamp;
use jiff::civil::date;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use jiff::tz::TimeZone;

const UINT64: ColumnType = ColumnType::Int(0..=u64::MAX as i128);
const INT8: ColumnType = ColumnType::Int(-128..=127);
const TEXT: ColumnType = ColumnType::Text {
    max_chars: usize::MAX,
    max_bytes: usize::MAX,
};
const DATE: ColumnType = ColumnType::Date(0..=65_535);
const MONEY: ColumnType = ColumnType::Decimal {
    precision: 5,
    scale: 2,
};
const SECOND: i128 = 1_000_000_000;

fn text(text: &str) -> Cell {
    Cell::Text(text.to_owned())
}

fn number(text: &str) -> Cell {
    Cell::Number(text.into())
}

fn zone(name: &str) -> TimeZone {
    TimeZone::get(name).unwrap()
}

fn time(digits: u8, zone: Option<TimeZone>) -> ColumnType {
    ColumnType::Time {
        digits,
        zone,
        range: -2_208_988_800..=10_413_791_999,
    }
}

fn at(text: &str) -> Typed<'static> {
    Typed::Time(text.parse::<Timestamp>().unwrap().as_nanosecond())
}

fn decimal(digits: &str) -> Typed<'static> {
    Typed::Decimal(digits.to_owned())
}

fn in_utc<'a>(cell: &'a Cell, column: &ColumnType) -> Result<Typed<'a>, String> {
    Ok(convert(
        cell,
        column,
        Zones {
            exporter: None,
            server: &TimeZone::UTC,
        },
    )?)
}

#[track_caller]
fn check(column: &ColumnType, fits: &[(Cell, Typed<'_>)], misfits: &[(Cell, &str)]) {
    for (cell, typed) in fits {
        assert_eq!(in_utc(cell, column).as_ref(), Ok(typed), "{cell:?}");
    }
    for (cell, reason) in misfits {
        let outcome = in_utc(cell, column);
        assert!(
            outcome.as_ref().is_err_and(|why| why.contains(reason)),
            "{cell:?}: {outcome:?}"
        );
    }
}

#[test]
fn integers_are_exact_and_never_wrap() {
    let max = Typed::Int(u64::MAX.into());
    check(
        &UINT64,
        &[
            (number("18446744073709551615"), max.clone()),
            (text("18446744073709551615"), max.clone()),
            (number("1.8446744073709551615e19"), max),
            (number("1.0"), Typed::Int(1)),
            (number("1e3"), Typed::Int(1000)),
            (number("-0e99999999999999999999"), Typed::Int(0)),
            (Cell::Float(2_f64.powi(63)), Typed::Int(1 << 63)),
            (Cell::Bool(true), Typed::Int(1)),
        ],
        &[
            (
                number("18446744073709551616"),
                "outside 0 to 18446744073709551615",
            ),
            (Cell::Int(-1), "outside"),
            (number("1e99999999999999999999"), "outside"),
            (number("1e-99999999999999999999"), "not a whole"),
            (Cell::Float(1.5), "not a whole"),
            (Cell::Float(f64::NAN), "expected"),
            (text(""), "expected"),
            (text("1 "), "expected"),
            (Cell::Time(1), "expected"),
            (Cell::Null, "not nullable"),
        ],
    );
    check(
        &INT8,
        &[(text("-128"), Typed::Int(-128))],
        &[(Cell::Int(300), "outside -128 to 127")],
    );
}

#[test]
fn floats_take_the_nearest_value_but_neither_overflow_nor_vanish() {
    check(
        &ColumnType::Float32,
        &[
            (number("34435.353535"), Typed::Float(34_435.355_f32.into())),
            (text("0.0"), Typed::Float(0.0)),
            (Cell::Float(f64::INFINITY), Typed::Float(f64::INFINITY)),
        ],
        &[
            (number("1e39"), "large"),
            (Cell::Float(1e39), "large"),
            (Cell::Float(1e-60), "small"),
        ],
    );
    check(
        &ColumnType::Float64,
        &[
            (text("34454435.353535"), Typed::Float(34_454_435.353_535)),
            (Cell::Int(-4), Typed::Float(-4.0)),
        ],
        &[
            (number("1e999999999999"), "large"),
            (number("1e-400"), "small"),
            (text("inf"), "expected"),
        ],
    );
}

#[test]
fn only_floats_are_rounded_into_decimals() {
    check(
        &MONEY,
        &[
            (number("-999.99"), decimal("-99999")),
            (text("1.500"), decimal("150")),
            (Cell::Int(7), decimal("700")),
            (Cell::Float(0.1 + 0.2), decimal("30")),
            (Cell::Float(9.995), decimal("1000")),
            (Cell::Float(0.005), decimal("1")),
            (Cell::Float(-0.0009), decimal("0")),
        ],
        &[
            (number("1.005"), "2 digits after"),
            (Cell::Int(1000), "3 digits before"),
            (Cell::Float(999.995), "before"),
        ],
    );
}

#[test]
fn text_columns_take_anything_that_is_short_enough() {
    let nested = Cell::Map(vec![
        (
            "b\"".into(),
            Cell::List(vec![
                number("1.10"),
                Cell::Null,
                Cell::Float(f64::NAN),
                Cell::Time(1),
            ]),
        ),
        ("a".into(), Cell::Bytes(vec![255])),
    ]);
    let json = Typed::Text(
        r#"{"b\"":[1.10,null,"NaN","1970-01-01T00:00:00.000000001Z"],"a":"/w=="}"#.into(),
    );
    let fits = [(nested, json), (number("1e3"), Typed::Text("1e3".into()))];
    check(&TEXT, &fits, &[(Cell::Bytes(vec![255]), "UTF-8")]);
    check(&ColumnType::Json, &fits, &[(text("{"), "not JSON")]);
    check(
        &ColumnType::Json,
        &[
            (text("[ 1]"), Typed::Text("[ 1]".into())),
            (Cell::Null, Typed::Text("null".into())),
        ],
        &[],
    );
    check(
        &ColumnType::Text {
            max_chars: 2,
            max_bytes: 4,
        },
        &[(text("éé"), Typed::Text("éé".into()))],
        &[(text("abc"), "3 characters"), (text("€€"), "6 bytes")],
    );
    check(
        &ColumnType::Bytes { max_bytes: 2 },
        &[
            (Cell::Int(12), Typed::Bytes(b"12".into())),
            (Cell::Bytes(vec![255]), Typed::Bytes(b"\xff".into())),
        ],
        &[(text("€"), "3 bytes"), (Cell::Bytes(vec![0; 3]), "3 bytes")],
    );
}

#[test]
fn flags_labels_and_addresses() {
    let yes = Typed::Bool(true);
    let no = Typed::Bool(false);
    check(
        &ColumnType::Bool,
        &[(text("true"), yes), (Cell::Int(0), no)],
        &[(Cell::Int(2), "expected")],
    );
    check(
        &ColumnType::Enum(vec![("a".into(), 1), ("1".into(), 2)]),
        &[
            (text("a"), Typed::Enum(1)),
            (Cell::Int(1), Typed::Enum(1)),
            (text("1"), Typed::Enum(2)),
        ],
        &[(text("2"), "labels"), (Cell::Int(257), "labels")],
    );
    let uuid = Typed::Uuid(0x0102 << 112 | 0xff);
    let bytes = Cell::Bytes((0x0102_u128 << 112 | 0xff).to_be_bytes().to_vec());
    let fits = [
        (text("01020000-0000-0000-0000-0000000000FF"), uuid.clone()),
        (bytes, uuid),
    ];
    check(&ColumnType::Uuid, &fits, &[(text("0102"), "UUID")]);
    let v4 = Typed::Ipv4([10, 0, 0, 1].into());
    let fits = [(text("10.0.0.1"), v4.clone()), (Cell::Int(0x0a00_0001), v4)];
    check(
        &ColumnType::Ipv4,
        &fits,
        &[(text("::1"), "IPv4"), (text("10.0.0.256"), "IPv4")],
    );
    check(
        &ColumnType::Ipv6,
        &[(
            text("10.0.0.1"),
            Typed::Ipv6("::ffff:a00:1".parse().unwrap()),
        )],
        &[],
    );
}

#[test]
fn collections_name_the_place_of_a_misfit() {
    let list = ColumnType::Array(ColumnType::Nullable(INT8.into()).into());
    let map = |key: &str, item| {
        Cell::Map(vec![(
            key.into(),
            Cell::List(vec![Cell::Null, Cell::Int(item)]),
        )])
    };
    check(
        &ColumnType::Map(INT8.into(), list.into()),
        &[(
            map("1", 2),
            Typed::Map(vec![(
                Typed::Int(1),
                Typed::Array(vec![Typed::Null, Typed::Int(2)]),
            )]),
        )],
        &[
            (map("k", 2), "in the key \"k\""),
            (map("1", 200), "of \"1\", at index 1"),
            (text("{}"), "an object"),
        ],
    );
}

#[test]
fn times_are_text_or_unix_seconds_and_are_cut_to_the_column() {
    let expected = || at("2021-09-29T01:52:16.123Z");
    check(
        &time(3, None),
        &[
            (text("2021-09-29 01:52:16.1239999999999"), expected()),
            (text("2021-09-29T03:52:16.123+02:00"), expected()),
            (text("2021-09-28 20:22:16.123 -0530"), expected()),
            (text("1632880336.123"), expected()),
            (Cell::Float(1_632_880_336.123), expected()),
            (text("2021-09-29"), at("2021-09-29T00:00:00Z")),
            (number("-1e-99"), Typed::Time(-1_000_000)),
        ],
        &[
            (Cell::Int(1_632_880_336_123), "counts seconds"),
            (number("1e9999999"), "counts seconds"),
            (text("1899-12-31 23:59:59"), "outside 1900-01-01"),
            (text("2021-02-29 00:00:00"), "no day 2021-02-29"),
            (text("20210929"), "may be a day"),
            (text("2016-12-31 23:59:60"), "expected"),
            (text("2021-09-29 01:52:16 CET"), "expected"),
        ],
    );
    let day = || Typed::Date(18_899);
    let fits = [
        (text("2021-09-29"), day()),
        (Cell::Int(1_632_880_336), day()),
        (text("1632880336"), day()),
    ];
    check(
        &DATE,
        &fits,
        &[(Cell::Int(-1), "outside 1970-01-01 to 2149-06-06")],
    );
    let last = Typed::WallClock(date(9999, 12, 31).at(23, 59, 59, 900_000_000));
    check(
        &ColumnType::WallClock { digits: 1 },
        &[(text("9999-12-31 23:59:59.99"), last)],
        &[],
    );
}

#[test]
fn the_exporters_zone_comes_before_the_columns_and_the_servers() {
    let tokyo = zone("Asia/Tokyo");
    let berlin = zone("Europe/Berlin");
    let lima = zone("America/Lima");
    let cell = text("2025-02-07 12:00:00");
    for (exporter, column, hour) in [
        (Some(&tokyo), Some(&berlin), 3),
        (None, Some(&berlin), 11),
        (None, None, 17),
    ] {
        let typed = convert(
            &cell,
            &time(0, column.cloned()),
            Zones {
                exporter,
                server: &lima,
            },
        );
        assert_eq!(typed, Ok(at(&format!("2025-02-07T{hour:02}:00:00Z"))));
    }
    let zones = Zones {
        exporter: None,
        server: &lima,
    };
    assert_eq!(
        convert(&Cell::Int(86_400), &DATE, zones),
        Ok(Typed::Date(0))
    );
    let evening = Typed::WallClock(date(1970, 1, 1).at(19, 0, 0, 0));
    assert_eq!(
        convert(
            &Cell::Int(86_400),
            &ColumnType::WallClock { digits: 0 },
            zones
        ),
        Ok(evening)
    );
}

#[test]
fn a_repeated_time_is_the_earlier_and_a_skipped_one_does_not_fit() {
    check(
        &time(0, Some(zone("Europe/Berlin"))),
        &[(text("2024-10-27 02:30:00"), at("2024-10-27T00:30:00Z"))],
        &[(text("2024-03-31 02:30:00"), "Europe/Berlin skip")],
    );
    check(
        &time(0, Some(zone("America/Santiago"))),
        &[(text("2024-09-08"), at("2024-09-08T04:00:00Z"))],
        &[],
    );
}

#[test]
fn a_conversion_says_when_it_has_lost_digits() {
    let floats = ColumnType::Array(ColumnType::Nullable(ColumnType::Float32.into()).into());
    for (cell, column, expected) in [
        (Cell::Int(1 << 53), ColumnType::Float64, None),
        (
            Cell::Int((1 << 53) + 1),
            ColumnType::Float64,
            Some(Rounding::Digits),
        ),
        (
            Cell::Int(i64::MAX),
            ColumnType::Float64,
            Some(Rounding::Digits),
        ),
        (text("9.8130"), ColumnType::Float32, None),
        (
            text("0.12345678901234567891"),
            ColumnType::Float64,
            Some(Rounding::Digits),
        ),
        (Cell::Float(0.1), ColumnType::Float32, None),
        (Cell::Float(0.1_f32.into()), ColumnType::Float32, None),
        (Cell::Float(f64::NAN), ColumnType::Float32, None),
        (
            Cell::List(vec![Cell::Null, Cell::Float(0.123_456_789_1)]),
            floats,
            Some(Rounding::Digits),
        ),
        (Cell::Float(0.1 + 0.2), MONEY, None),
        (Cell::Float(0.305), MONEY, Some(Rounding::Digits)),
        (text("2021-09-29 01:52:16.1230"), time(3, None), None),
        (
            Cell::Time(SECOND + 1),
            time(6, None),
            Some(Rounding::Fraction),
        ),
        (
            number("1632880336.5"),
            ColumnType::WallClock { digits: 0 },
            Some(Rounding::Fraction),
        ),
        (Cell::Int(86_400), DATE, None),
        (text("2021-09-29 00:00:01"), DATE, Some(Rounding::TimeOfDay)),
    ] {
        let value = in_utc(&cell, &column).unwrap();
        let zones = Zones {
            exporter: None,
            server: &TimeZone::UTC,
        };
        assert_eq!(
            rounding(&cell, &value, &column, zones),
            expected,
            "{cell:?} into {column:?}"
        );
    }
}

#[test]
fn a_whole_double_stays_a_double_in_json() {
    let cell = Cell::List(vec![Cell::Float(2.0), Cell::Float(2e19), Cell::Int(2)]);
    check(
        &ColumnType::Json,
        &[(cell, Typed::Text("[2.0,20000000000000000000.0,2]".into()))],
        &[],
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn an_integer_is_itself_wherever_its_point_is_put(value: i128, shift in 0..128_u32, point in 0..50_usize) {
        let value = value >> shift;
        let digits = format!("{:060}", value.unsigned_abs());
        let (whole, fraction) = digits.split_at(60 - point);
        let cell = number(&format!("{}{whole}.{fraction}0e{point}", if value < 0 { "-" } else { "" }));
        prop_assert_eq!(in_utc(&cell, &ColumnType::Int(i128::MIN..=i128::MAX)), Ok(Typed::Int(value)));
        prop_assert_eq!(in_utc(&cell, &UINT64).is_ok(), u64::try_from(value).is_ok());
        let scaled = if value == 0 { "0".to_owned() } else { format!("{value}000") };
        prop_assert_eq!(in_utc(&cell, &ColumnType::Decimal { precision: 76, scale: 3 }), Ok(decimal(&scaled)));
    }

    #[test]
    fn a_float_rounds_to_the_nearest_cent(thousandths in -999_000..999_000_i32) {
        let cents = (thousandths + 5 * thousandths.signum()) / 10;
        let cell = Cell::Float(f64::from(thousandths) / 1000.0);
        prop_assert_eq!(in_utc(&cell, &MONEY), Ok(decimal(&cents.to_string())));
    }

    #[test]
    fn a_time_reads_the_same_in_every_spelling(nanos in -SECOND * SECOND..9 * SECOND * SECOND, minutes in -900..900) {
        let offset = jiff::tz::Offset::from_seconds(minutes * 60).unwrap();
        let written = Timestamp::from_nanosecond(nanos).unwrap().display_with_offset(offset).to_string();
        for cell in [text(&written), number(&format!("{nanos}e-9")), Cell::Time(nanos)] {
            prop_assert_eq!(in_utc(&cell, &time(6, None)), Ok(Typed::Time(nanos.div_euclid(1000) * 1000)));
        }
    }

    #[test]
    fn text_is_a_float_exactly_when_the_standard_library_says_so(written in "[-+]?[01.]{0,4}([eE][-+]?[01.]?)?") {
        let cell = text(&written);
        prop_assert_eq!(in_utc(&cell, &ColumnType::Float64).ok(), written.parse().ok().map(Typed::Float));
    }

    #[test]
    fn what_fits_a_date_is_in_its_range(written in "(2021-09-29[ T])?(01:52:16)?[-+:.eZé0-9]{0,12}", nanos: i128) {
        for cell in [text(&written), Cell::Time(nanos)] {
            prop_assert!(matches!(in_utc(&cell, &DATE), Err(_) | Ok(Typed::Date(0..=65_535))));
        }
    }
}
