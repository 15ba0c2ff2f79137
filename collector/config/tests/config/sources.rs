//! Reading, merging and overriding sources.

use crate::*;

fn load_file(bytes: impl AsRef<[u8]>) -> Result<Config, ConfigError> {
    let (_file, path) = file_of(bytes);
    Config::load(&[path], &[])
}

fn merged(layers: &[&str], sets: &[&str]) -> Result<String, ConfigError> {
    let sources: Vec<String> = [MINIMAL]
        .iter()
        .chain(layers)
        .map(|yaml| format!("yaml:{yaml}"))
        .collect();
    let sets: Vec<String> = sets.iter().map(|set| (*set).to_owned()).collect();
    Config::load(&sources, &sets).map(|config| receiver(&config).canonical())
}

fn same_as(yaml: &str) -> Result<String, ConfigError> {
    Ok(settings(yaml).canonical())
}

#[test]
fn maps_merge_and_everything_else_is_replaced() {
    let first = "receivers: {archive: {a: 1, list: [x, y], map: {b: 2}}}";
    let second = "receivers::archive: {list: [z], map: {c: 3}}";
    assert_eq!(
        merged(&[first, second], &[]),
        same_as("{a: 1, list: [z], map: {b: 2, c: 3}}")
    );
    assert_eq!(
        merged(&[first, "receivers: {archive: {}}", ""], &[]),
        merged(&[first], &[])
    );
    assert_eq!(merged(&[first, "receivers: {archive: }"], &[]), same_as(""));
}

#[test]
fn set_takes_yaml_and_comes_last() {
    let sets = [
        "receivers.archive.a = x=y",
        "receivers.archive.b.c=[1, 2]",
        "receivers.archive.d=",
    ];
    assert_eq!(
        merged(&["receivers: {archive: {a: 1, d: 4}}"], &sets),
        same_as("{a: x=y, b: {c: [1, 2]}}")
    );
    assert_fails(
        merged(&[], &["receivers.archive.a"]),
        "--set: expected KEY=VALUE",
    );
    assert_fails(
        merged(&[], &["receivers..a=1"]),
        "--set receivers..a: a key is empty",
    );
    assert_fails(
        merged(&[], &[&format!("{}b=1", "a.".repeat(100))]),
        "nested more than 64",
    );
}

#[test]
fn every_scheme_gives_the_same_configuration() {
    with_environment(&[("WHOLE", MINIMAL)], || {
        let (_file, path) = file_of(MINIMAL);
        for source in [format!("file:{path}"), path, "env:WHOLE".to_owned()] {
            assert_eq!(
                Config::load(&[source], &[]).unwrap().redacted(),
                load("").unwrap().redacted()
            );
        }
        for (source, expected) in [
            ("env:UNSET", "env:UNSET: the variable is not set"),
            ("s3://bucket/c.yaml", "the scheme `s3:` is not supported"),
            ("C:\\missing.yaml", "C:\\missing.yaml: cannot read the file"),
        ] {
            assert_fails(Config::load(&[source.to_owned()], &[]), expected);
        }
        assert_fails(Config::load(&[], &[]), "pass --config");
    });
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let clean = MINIMAL
        .trim_start()
        .replace("archive:", "archive:\n    note: |\n      a\n      b");
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    assert_eq!(
        load_file(windows).unwrap().redacted(),
        load_file(clean).unwrap().redacted()
    );
}

#[test]
fn anchors_and_merge_keys_work() {
    let yaml = "
exporters:
  debug/a: &a {x: 0x1, y: 1}
  debug/b: &b {<<: *a, y: 2, z: 2}
  debug/c: &c {z: 3, w: 3}
receivers:
  archive: {w: 4, <<: [*b, *c]}";
    assert_eq!(merged(&[yaml], &[]), same_as("{x: 0x1, y: 2, z: 2, w: 4}"));
    assert_fails(load("receivers: {<<: 1}"), "`<<` takes a map");
}

#[test]
fn a_malformed_file_is_refused_with_cause_and_place() {
    assert_fails(
        load_file("receivers:\n  a:\n  b:\n  a:\n"),
        "duplicate key `a` at line 4",
    );
    assert_fails(
        load_file("receivers:\n\ta:\n"),
        "line 2 is indented with a tab",
    );
    assert_fails(
        load_file("a:\n  b:\u{a0}1\n  c: 2\n"),
        "line 2 has a no-break space",
    );
    assert_fails(
        load_file("```yaml\na:\n```\n"),
        "line 1 is a Markdown fence",
    );
    assert_fails(load_file(b"a:\n# caf\xe9\n"), "line 2 is not UTF-8");
    assert_fails(load_file(b"\xff\xfea\0:\0"), "line 1 is not UTF-8");
    assert_fails(load_file("- a\n"), "expected a map of sections");
    assert_fails(load_file("a: 1\n---\nb: 2\n"), "more than one document");
    assert_fails(load_file(""), "declares no components");
}

#[test]
fn size_and_depth_are_limited() {
    assert_fails(load_file("#".repeat((4 << 20) + 1)), "larger than 4 MiB");
    assert_fails(
        load_file(format!("a: {}{}", "[".repeat(70), "]".repeat(70))),
        "nested more than 64",
    );
    assert_fails(
        load_file("[".repeat(1 << 20)),
        "more than 1000 brackets are open at line 1",
    );
    assert_fails(load_file("- ".repeat(10_000)), "nested more than 64");
    assert_fails(load_file("a: &a [*a]"), "nested more than 64");
}

#[test]
fn aliases_cannot_grow_without_bound() {
    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", format!("*l{},", n - 1).repeat(9));
    assert_fails(
        load_file(format!(
            "l0: &l0 x\n{}",
            (1..12).map(level).collect::<String>()
        )),
        "repetition limit",
    );
    let wide = format!("a: &a [{}]\nb: [{}]", "x,".repeat(5000), "*a,".repeat(5000));
    assert_fails(load_file(wide), "expands to more than 32 MiB");
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(5000));
    assert_fails(load_file(long), "expands to more than 32 MiB");
}
