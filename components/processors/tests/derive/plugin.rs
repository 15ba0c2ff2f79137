//! The Fluentd plugin's manual, its own test cases, and its rounding beside the exact results.

use super::*;

const TAG: &str = "fluent.tag";
const KEYS: &str = "key1: foo_count, key2: bar_count";
const PATTERN: &str = "key_pattern: '.*_count$$'";

fn counts(tag: &str, rows: &[(i32, i64, i64)]) -> Vec<LogRecord> {
    let row = |&(seconds, foo, bar): &(i32, i64, i64)| {
        let fields = [
            ("foo_count", int(foo)),
            ("bar_count", int(bar)),
            ("other_key", text("abc")),
        ];
        record(seconds, &[&fields[..], &[(TAG, text(tag))]].concat())
    };
    rows.iter().map(row).collect()
}

/// Both arithmetics give these rates after the empty first ones, one as integers and the other as
/// doubles.
fn check(settings: &str, input: &[LogRecord], expected: &[(&str, &[i32])]) -> Vec<LogRecord> {
    let mut output = Vec::new();
    for arithmetic in ["exact", "fluentd"] {
        output = run(
            &format!("{settings}, arithmetic: {arithmetic}"),
            input.to_vec(),
        );
        let number = |rate: &i32| {
            if arithmetic == "exact" {
                real((*rate).into())
            } else {
                int((*rate).into())
            }
        };
        for (name, rates) in expected {
            let rates = Vec::from_iter([NULL].into_iter().chain(rates.iter().map(number)));
            assert_eq!(
                column(&output, name),
                rates,
                "{name} with {settings}, {arithmetic}"
            );
        }
    }
    output
}

#[test]
fn both_examples_of_the_manual() {
    let input = counts(
        "foo.bar",
        &[
            (0, 100, 200),
            (60, 700, 1400),
            (130, 700, 1470),
            (190, 1300, 870),
        ],
    );
    let settings = format!("add_tag_prefix: derive, {KEYS}");
    let first = check(
        &settings,
        &input,
        &[("foo_count", &[10, 0, 10]), ("bar_count", &[20, 1, -10])],
    );
    let second = check(
        "add_tag_prefix: derive, key1: foo_count *1000, key2: bar_count *1000",
        &input,
        &[
            ("foo_count", &[10000, 0, 10000]),
            ("bar_count", &[20000, 1000, -10000]),
        ],
    );
    for output in [first, second] {
        assert_eq!(column(&output, TAG), vec![text("derive.foo.bar"); 4]);
        assert!(
            output
                .iter()
                .zip(&input)
                .all(|(after, before)| after.time_unix_nano == before.time_unix_nano)
        );
    }
}

#[test]
fn tags() {
    let both = "remove_tag_prefix: counter, add_tag_prefix: rate";
    for (settings, before, after) in [
        ("tag: rate", "counter.host1", "rate"),
        ("tag: rate, add_tag_prefix: more", "counter.host1", "rate"),
        (
            "add_tag_prefix: rate",
            "counter.host1",
            "rate.counter.host1",
        ),
        ("remove_tag_prefix: counter", "counter.host1", "host1"),
        ("remove_tag_prefix: counter", "counter", "counter"),
        ("remove_tag_prefix: counter", "counters.x", "counters.x"),
        (both, "counter.host1", "rate.host1"),
        (both, "other.x", "rate.other.x"),
    ] {
        let output = run(&format!("{KEYS}, {settings}"), counts(before, &[(0, 1, 1)]));
        assert_eq!(column(&output, TAG), [text(after)], "{settings}");
    }
    assert_eq!(
        column(&run("key1: n, tag: rate", [record(0, &[])]), TAG),
        [text("rate")]
    );
    assert_eq!(
        column(&run("key1: n, add_tag_prefix: rate", [record(0, &[])]), TAG),
        []
    );
}

#[test]
fn keys_and_a_pattern_select_the_same_fields() {
    for selection in [
        KEYS,
        PATTERN,
        "keys: [foo_count, bar_count]",
        "key20: foo_count, keys: [bar_count]",
    ] {
        let input = counts(
            "counter.host1",
            &[
                (0, 100, 200),
                (60, 700, 1400),
                (120, 700, 800),
                (121, 701, 802),
            ],
        );
        let output = check(
            selection,
            &input,
            &[("foo_count", &[10, 0, 1]), ("bar_count", &[20, -10, 2])],
        );
        assert_eq!(column(&output, "other_key"), vec![text("abc"); 4]);

        let twice = counts("counter.host1", &[(0, 100, 200), (0, 100, 200)]);
        let output = run(&format!("{selection}, arithmetic: fluentd"), twice);
        assert_eq!(
            [column(&output, "foo_count"), column(&output, "bar_count")],
            [[NULL; 2], [NULL; 2]]
        );
    }
}

#[test]
fn adjustments_and_bounds() {
    let mut input = counts("counter.host1", &[(0, 100, 200), (60, 700, 1400)]);
    for (record, baz) in input.iter_mut().zip([300, 900]) {
        record.attributes.extend(pairs(&[("baz_count", int(baz))]));
    }
    let settings = format!("{KEYS}, key3: baz_count *1000");
    check(
        &settings,
        &input,
        &[
            ("foo_count", &[10]),
            ("bar_count", &[20]),
            ("baz_count", &[10000]),
        ],
    );
    let settings = "key_pattern: '.*_count$$ /10'";
    check(
        settings,
        &input,
        &[
            ("foo_count", &[1]),
            ("bar_count", &[2]),
            ("baz_count", &[1]),
        ],
    );
    check(
        "key1: foo_count *2, key9: foo_count *8",
        &input,
        &[("foo_count", &[80])],
    );
    check(
        "key1: foo_count *3600000",
        &input,
        &[("foo_count", &[36_000_000])],
    );

    let input = counts("counter.host1", &[(0, 100, 0), (60, 0, 6000)]);
    for selection in [
        "key1: foo_count *1000000, key2: bar_count *1000000",
        "key_pattern: _count *10000",
    ] {
        check(
            &format!("{selection}, min: 0, max: 1000"),
            &input,
            &[("foo_count", &[0]), ("bar_count", &[1000])],
        );
    }
}

#[test]
fn plain_differences() {
    let top32 = int(4_294_967_295);
    let top64 = text("18446744073709551615");
    let fall = text("-18446744073709551515");
    for (counter_mode, from, to, plugin, exact) in [
        (false, int(100), 700, int(600), int(600)),
        (true, top32.clone(), 100, int(100), int(101)),
        (
            false,
            top32.clone(),
            100,
            int(-4_294_967_195),
            int(-4_294_967_195),
        ),
        (true, top64.clone(), 100, int(100), int(101)),
        (false, top64, 100, fall.clone(), fall),
        (true, top32, 0, int(0), int(1)),
    ] {
        let settings = format!("key1: n, time_unit_division: false, counter_mode: {counter_mode}");
        let samples = [(from, 0), (int(to), 60)];
        assert_eq!(
            rates(&format!("{settings}, arithmetic: fluentd"), &samples),
            [plugin]
        );
        assert_eq!(rates(&settings, &samples), [exact]);
    }
}

#[test]
fn rounding() {
    let plain = "key1: n";
    let counter = "key1: n, counter_mode: true";
    let minute = |from, to| [(int(from), 0.0), (int(to), 60.0)];
    for (settings, samples, plugin, exact) in [
        (plain, minute(0, 59), int(0), 59.0 / 60.0),
        (plain, minute(100, 0), int(-2), -100.0 / 60.0),
        (plain, minute(100, 99), int(-1), -1.0 / 60.0),
        ("key1: n *8", minute(0, 100), int(8), 800.0 / 60.0),
        ("key1: n *3600", minute(0, 30), int(0), 1800.0),
        ("key1: n /10", minute(60, 0), int(-1), -0.1),
        ("key1: n /1000", minute(100, 700), int(0), 0.01),
        (
            plain,
            [(real(1.9), 0.0), (real(3.1), 1.0)],
            int(2),
            3.1 - 1.9,
        ),
        (
            plain,
            [(text("100"), 0.0), (text("700"), 60.0)],
            int(10),
            10.0,
        ),
        (plain, [(int(0), 0.1), (int(8), 0.9)], NULL, 10.0),
        (plain, [(int(0), 0.9), (int(2), 1.1)], int(2), 10.0),
        (
            counter,
            [(int(4_294_967_000), 0.0), (int(200), 10.0)],
            int(49),
            49.6,
        ),
        (
            counter,
            minute(1000, 10),
            int(71_582_771),
            4_294_966_306.0 / 60.0,
        ),
        (
            counter,
            minute(5_000_000_000, 10),
            int(307_445_734_478_492_527),
            (2_f64.powi(64) - 4_999_999_990.0) / 60.0,
        ),
        (
            counter,
            minute(5_000_000_000, 4_999_999_000),
            int(71_582_771),
            (2_f64.powi(64) - 1000.0) / 60.0,
        ),
    ] {
        assert_eq!(
            rates(&format!("{settings}, arithmetic: fluentd"), &samples),
            [plugin],
            "{samples:?}"
        );
        assert_eq!(rates(settings, &samples), [real(exact)], "{samples:?}");
    }
    assert_eq!(rates("key1: n *0.5", &minute(0, 600)), [real(5.0)]);
    let words = [(text("12abc"), 0), (text("abc"), 1), (text("-12.9"), 2)];
    assert_eq!(
        rates("key1: n, arithmetic: fluentd", &words),
        [int(-12), int(-12)]
    );
}

#[test]
fn disorder_nulls_and_clamping() {
    let null_between = [(int(100), 0), (NULL, 30), (int(700), 60)];
    for (settings, samples, plugin, exact) in [
        (
            "key1: n",
            [(int(100), 0), (int(400), 0), (int(700), 60)],
            [NULL, int(5)],
            vec![real(10.0)],
        ),
        (
            "key1: n",
            [(int(700), 60), (int(100), 0), (int(1300), 120)],
            [NULL, int(10)],
            vec![NULL, real(10.0)],
        ),
        (
            "key1: n",
            [(int(700), 60), (int(220), 0), (int(1300), 120)],
            [NULL, int(9)],
            vec![NULL, real(10.0)],
        ),
        (
            "key1: n",
            null_between.clone(),
            [NULL, int(10)],
            vec![NULL, real(10.0)],
        ),
        (
            "key_pattern: n",
            null_between,
            [int(-4), int(23)],
            vec![NULL, real(10.0)],
        ),
        (
            "key1: n, min: 0",
            [(int(700), 0), (int(100), 60), (int(700), 120)],
            [int(0), int(10)],
            vec![real(0.0), real(10.0)],
        ),
    ] {
        assert_eq!(
            rates(&format!("{settings}, arithmetic: fluentd"), &samples),
            plugin,
            "{samples:?}"
        );
        assert_eq!(rates(settings, &samples), exact, "{samples:?}");
    }
}

#[test]
fn mistakes_in_settings_are_named() {
    for (settings, error) in [
        ("", "derive: set keys, key1 or key_pattern"),
        ("key1: n, min: 1, max: 0", "derive::min: must be below max"),
        ("key1: n, min: 1, max: 1", "derive::min: must be below max"),
        ("key1: n, max: .nan", "derive::max: must be finite"),
        (
            "key1: n, max: 0.5, arithmetic: fluentd",
            "derive::max: must be a whole number",
        ),
        (
            "key1: n *0.5, arithmetic: fluentd",
            "derive::key1: with arithmetic: fluentd",
        ),
        (
            "keys: [m, n /0]",
            "derive::keys::1: an adjustment cannot divide by zero",
        ),
        ("key3: n * 8", "derive::key3: expected a name"),
        ("key1: n é", "derive::key1: expected a name"),
        ("key1: ' '", "derive::key1: cannot be empty"),
        ("key_pattern: '('", "derive::key_pattern: regex parse error"),
        ("key21: n", "derive::key21: unknown key"),
        (
            "key1: n, identity: [n]",
            "derive::key1: a field under identity",
        ),
        (
            "key1: n, counter_mode: true, on_decrease: skip",
            "derive::on_decrease: counter_mode",
        ),
        (
            "key1: n, max_series: 0",
            "derive::max_series: expected a number above 0",
        ),
        (
            "key1: n, storage: file_storage",
            "derive::storage: not supported: set storage on the receiver",
        ),
    ] {
        let found = try_build(settings).err().unwrap_or_default();
        assert!(found.starts_with(error), "{settings}: {found}");
    }
    build("key1: n *1000, key2: m /1000, min: 0, max: 1");
}
