//! `freshet import fluentd`.

use serde_json::{Value, json};

use crate::support::fluent::{address, chunk_message, read_ack, send_raw};
use crate::support::job::Job;
use crate::support::process::Output;

const GRIDDB: &str =
    "@type griddb\nhost http://localhost:8080\ncluster c\ndatabase public\nusername u\n";
const START: u32 = 1_537_420_099;

fn import_in(job: &Job, conf: impl AsRef<[u8]>) -> Output {
    job.write("fluent.conf", conf);
    job.run_with(&["import", "fluentd", "fluent.conf"])
}

/// Checks the exit code, and that every remark is in both places.
#[track_caller]
fn import(conf: &str, code: i32) -> (Value, Output) {
    let output = import_in(&Job::empty(), conf);
    output.exits(code);
    let after = |text: &str, lead| {
        Vec::from_iter(
            text.lines()
                .filter_map(|line| line.strip_prefix(lead))
                .map(String::from),
        )
    };
    assert_eq!(
        after(&output.stdout, "# - "),
        after(&output.stderr, "note: ")
    );
    assert_eq!(
        after(&output.stdout, "# NOT IMPORTED: "),
        after(&output.stderr, "NOT IMPORTED: ")
    );
    (serde_yaml::from_str(&output.stdout).unwrap(), output)
}

/// Runs an imported configuration with files for exporters, on events that are a minute apart.
/// Gives a line for each event that comes out: the exporter's name, the tag, and the fields in
/// order.
fn outcome(mut config: Value, events: &[(&str, &str)]) -> Vec<String> {
    let mut job = Job::empty();
    let ids = Vec::from_iter(config["exporters"].as_object().unwrap().keys().cloned());
    let names = Vec::from_iter(ids.iter().map(|id| id.split_once('/').unwrap().1));
    config["exporters"] = names
        .iter()
        .map(|name| (format!("file/{name}"), json!({"path": name})))
        .collect();
    config["receivers"]["fluentforward"]["endpoint"] = json!("127.0.0.1:0");
    job.env("TZ", "Asia/Bangkok").env("STAGE", "prod");
    job.write(
        "files.yaml",
        serde_yaml::to_string(&config)
            .unwrap()
            .replace("- debug/", "- file/"),
    );
    let mut running = job.start_with(&["--config", "files.yaml"]);
    let address = address(&mut running);
    for (minute, (tag, record)) in (0..).zip(events) {
        let time = (START + 60 * minute, Some(100_000_000));
        let id = minute.to_string();
        assert_eq!(
            read_ack(&mut send_raw(
                address,
                &chunk_message(tag, &[(time, record)], &id)
            )),
            Some(id)
        );
    }
    running.terminate();
    running.wait().exits(0);
    let mut lines = Vec::new();
    for name in names {
        for request in std::fs::read_to_string(job.path(name))
            .unwrap_or_default()
            .lines()
        {
            let request: Value = serde_json::from_str(request).unwrap();
            let records = request["resourceLogs"][0]["scopeLogs"][0]["logRecords"]
                .as_array()
                .unwrap();
            lines.extend(
                records
                    .iter()
                    .map(|record| format!("{name} {}", event(record))),
            );
        }
    }
    lines
}

fn event(record: &Value) -> String {
    let mut fields = entries(&record["attributes"]);
    let mut take = |key: &str| {
        let at = fields.iter().position(|field| field.starts_with(key))?;
        Some(fields.remove(at)[key.len()..].to_owned())
    };
    let tag = take("fluent.tag=").unwrap();
    let body = shown(&record["body"]);
    match take("fluent.body=")
        .as_ref()
        .and_then(|mark| mark.split_once(':'))
    {
        Some((at, name)) => fields.insert(at.parse().unwrap(), format!("{name}=<{body}>")),
        None if body != "nil" => fields.push(format!("<{body}>")),
        None => {}
    }
    format!("{tag}: {}", fields.join(" "))
}

fn entries(list: &Value) -> Vec<String> {
    let entry = |entry: &Value| {
        format!(
            "{}={}",
            entry["key"].as_str().unwrap(),
            shown(&entry["value"])
        )
    };
    list.as_array().into_iter().flatten().map(entry).collect()
}

/// An integer is marked with `#`.
fn shown(value: &Value) -> String {
    match value
        .as_object()
        .and_then(|kinds| kinds.iter().next())
        .map(|(kind, value)| (kind.as_str(), value))
    {
        None => "nil".to_owned(),
        Some(("stringValue", text)) => text.as_str().unwrap().to_owned(),
        Some(("intValue", digits)) => format!("#{}", digits.as_str().unwrap()),
        Some(("kvlistValue", map)) => format!("{{{}}}", entries(&map["values"]).join(" ")),
        Some(("arrayValue", list)) => {
            format!(
                "[{}]",
                Vec::from_iter(list["values"].as_array().unwrap().iter().map(shown)).join(" ")
            )
        }
        Some((_, other)) => other.to_string(),
    }
}

fn stdout(pattern: &str) -> String {
    format!("<match {pattern}>\n@type stdout\n</match>\n")
}

fn filter(pattern: &str, options: &str, record: &str) -> String {
    format!(
        "<filter {pattern}>\n@type record_transformer\n{options}\n<record>\n{record}\n</record>\n</filter>\n"
    )
}

fn derive(pattern: &str, settings: &str) -> String {
    format!("<match {pattern}>\ntype derive\n{settings}\n</match>\n")
}

/// The fields of each record, tagged `a.b.c`, after one filter.
fn transformed(options: &str, record: &str, records: &[&str]) -> Vec<String> {
    let (config, _) = import(&(filter("**", options, record) + &stdout("**")), 0);
    let lines = outcome(
        config,
        &Vec::from_iter(records.iter().map(|record| ("a.b.c", *record))),
    );
    lines
        .iter()
        .map(|line| line.strip_prefix("match1 a.b.c: ").unwrap().to_owned())
        .collect()
}

#[test]
fn settings_are_carried_over() {
    let conf = format!(
        r##"<system>
  log_level warn
</system>
<source> # from the agents
  type forward
  port "#{{ENV['PORT'] || 24230}}"
  <security>
    self_hostname collector # a comment
    shared_key 'it\'s $a #{{key}} \d'
    user_auth yes
    <user>
      username alice
      password a#b
    </user>
  </security>
</source>
<match {{a,b}}.** c>
  {GRIDDB}  password "$x\t#{{ENV.fetch("PASSWORD", 'none')}}"
  container log_${{tag}}_${{host}}
  <buffer tag, host>
    chunk_limit_records 1_000
    flush_interval 0.5d
    flush_thread_count 4
  </buffer>
</match>
"##
    );
    let (config, output) = import(&conf, 0);
    let security = json!({
        "self_hostname": "collector", "shared_key": r"it's $$a #{key} \d",
        "users": [{"username": "alice", "password": "a#b"}],
    });
    assert_eq!(
        config["receivers"]["fluentforward"],
        json!({"endpoint": "0.0.0.0:${env:PORT:-24230}", "keep_field_order": true, "security": security})
    );
    let griddb = json!({
        "host": "http://localhost:8080", "cluster": "c", "database": "public", "username": "u",
        "password": "$$x\t${env:PASSWORD:-none}", "container": "log_%{tag}_%{host}", "field_order": "position",
        "buffer": {"chunk_limit_records": 1000, "flush_interval": "12h"},
    });
    assert_eq!(config["exporters"]["griddb/match1"], griddb);
    output
        .says("fluent.conf:1: <system> is left out")
        .says("fluent.conf:28: `flush_thread_count` is left out");

    let saved_on_windows = format!("\u{feff}{}", conf.replace('\n', "\r\n"));
    assert_eq!(import(&saved_on_windows, 0).1.stdout, output.stdout);
}

#[test]
fn the_first_match_takes_an_event_after_the_filters_above_it() {
    let conf = [
        filter("a.** c", "", "first 1"),
        stdout("a.x"),
        "<match a.noise>\n@type null\n</match>\n".to_owned(),
        filter("", "", "second ${record[\"first\"]}"),
        stdout("a.** b"),
    ];
    let events = ["a.x", "a.noise", "a.y", "b", "c"].map(|tag| (tag, "{}"));
    assert_eq!(
        outcome(import(&conf.concat(), 0).0, &events),
        [
            "match1 a.x: first=1",
            "match3 a.y: first=1 second=1",
            "match3 b: second=nil",
            "unmatched c: "
        ]
    );
}

#[test]
fn derived_events_start_again_from_the_top_level() {
    let conf = [
        "<source>\n@type forward\n@label @IN\n</source>\n<label @IN>\n".to_owned(),
        derive(
            "raw.**",
            "key1 n *2\nremove_tag_prefix raw\nadd_tag_prefix speed",
        ),
        stdout("**"),
        "</label>\n".to_owned(),
        filter("**", "", "path ${record[\"path\"]}/${tag}"),
        stdout("change"),
        derive(
            "speed.*",
            "key_pattern ^n$ *0.5\ntime_unit_division false\ntag change",
        ),
    ];
    let (config, output) = import(&conf.concat(), 0);
    output
        .says("the plugin ignored this adjustment")
        .never_says("loop");
    let events = [
        ("raw.x", r#"{"n":0}"#),
        ("raw.x", r#"{"n":60}"#),
        ("raw.x", r#"{"n":300}"#),
        ("change", "{}"),
    ];
    let derived = |n| format!("match3 change: n={n} path=/speed.x/change");
    assert_eq!(
        outcome(config, &events),
        [
            "match2 change: ".to_owned(),
            derived("nil"),
            derived("#2"),
            derived("#6")
        ]
    );
}

#[test]
fn a_loop_is_reported_and_cut() {
    let ring =
        derive("a.**", "key1 n\ntag b") + &derive("b", "key1 n\nadd_tag_prefix a") + &stdout("**");
    let (config, output) = import(&ring, 3);
    output.says("fluent.conf:6: a loop: what this emits goes to fluent.conf:1");
    assert_eq!(outcome(config, &[("a", "{}")]), ["unmatched a.b: "]);

    let everything = derive("**", "key1 n\nadd_tag_prefix rate");
    import(&(everything.clone() + &stdout("rate.**")), 3)
        .1
        .says("a loop");
    import(&(stdout("rate.**") + &everything), 0)
        .1
        .never_says("loop");
    import(
        &(derive("a.**", "key1 n\nremove_tag_prefix a") + &stdout("**")),
        0,
    )
    .1
    .says("an unusual tag may loop");
}

#[test]
fn a_lone_directive_gets_a_source_and_runs() {
    let (config, output) = import(
        &derive("foo.bar.**", "add_tag_prefix derive\nkey1 foo_count *1000"),
        0,
    );
    output
        .says("one on localhost:24224 is added")
        .says("no <match> takes what this emits");
    let events = [
        ("foo.bar", r#"{"foo_count":100}"#),
        ("foo.bar", r#"{"foo_count":700}"#),
    ];
    let rates = ["nil", "#10000"].map(|rate| format!("unmatched derive.foo.bar: foo_count={rate}"));
    assert_eq!(outcome(config, &events), rates);
    import(&filter("griddb", "", "a b"), 0)
        .1
        .says("fluent.conf:1: no <match> follows this filter");
}

#[test]
fn what_has_no_equivalent_is_reported_and_does_not_fall_through() {
    let conf = [
        "<source>\n@type tail\n</source>\n<filter **>\n@type grep\n</filter>\n<match audit.**>\n@type s3\n</match>\n",
        &filter(
            "**",
            "enable_ruby",
            "a ${record[\"x\"].upcase}\nb ${record.key?(\"y\") ? record[\"x\"] : nil}\nc 1",
        ),
        &format!(
            "<match db>\n{GRIDDB}password \"#{{decrypt('hunter2')}}\"\ncontainer ${{tag[0]}}\nsurprise 1\n</match>\n"
        ),
        &stdout("app audit.** db"),
        &stdout("/x(?!y).*/"),
        &stdout("**"),
    ];
    let (config, output) = import(&conf.concat(), 3);
    for (line, what) in [
        (1, "the input `tail`"),
        (4, "the filter `grep`"),
        (7, "this `s3` output"),
        (14, "the expression for `a`"),
        (15, "the expression for `b`"),
        (25, "the Ruby in `password`"),
        (26, "`container`"),
        (27, "`surprise`"),
        (32, "the pattern is unusable"),
    ] {
        output.says(&format!("NOT IMPORTED: fluent.conf:{line}: {what}"));
    }
    output.never_says("hunter2");
    let events = ["audit.x", "db", "app", "xz"].map(|tag| (tag, "{}"));
    let places = [
        "match3 app",
        "not_imported_match2 db",
        "not_imported_match4 xz",
    ];
    let mut expected = Vec::from(places.map(|place| format!("{place}: a=nil b=nil c=1")));
    expected.insert(1, "not_imported_match1 audit.x: ".to_owned());
    assert_eq!(outcome(config, &events), expected);
}

#[test]
fn expressions_see_the_original_record_and_keys_keep_their_places() {
    let record = "b ${record[\"a\"]}\na ${record[\"b\"]}\nnone ${record[\"x\"]}\ntext n${record[\"a\"]}${record[\"x\"]}";
    assert_eq!(
        transformed("", record, &[r#"{"a":1,"b":2,"c":null}"#]),
        ["a=#2 b=#1 c=nil none=nil text=n1"]
    );
    assert_eq!(
        transformed(
            "auto_typecast false",
            "a ${record[\"a\"]}",
            &[r#"{"a":1}"#, "{}"]
        ),
        ["a=1", "a="]
    );
    let options = "renew_record\nkeep_keys c, x,a\nremove_keys [\n\"$.a.p\", # first\n\"gone\"]";
    let input = r#"{"a":{"p":1,"q":2,"r":3},"b":2,"c":null}"#;
    assert_eq!(
        transformed(options, "gone 1\nd 4", &[input]),
        ["c=nil a={q=#2 r=#3} d=4"]
    );
}

#[test]
fn the_body_is_a_field_like_any_other() {
    let records = [
        r#"{"a":1,"b":2,"message":"M","c":3}"#,
        r#"{"log":"L","a":1,"c":3}"#,
        r#"{"c":3}"#,
    ];
    assert_eq!(
        transformed(
            "remove_keys a",
            "message ${record[\"message\"]}${record[\"log\"]}!",
            &records
        ),
        [
            "b=#2 message=<M!> c=#3",
            "log=<L> c=#3 message=L!",
            "c=#3 message=<!>"
        ]
    );
    assert_eq!(
        transformed("", "z 1", &[r#""not a map""#]),
        ["z=1 <not a map>"]
    );
    assert_eq!(
        transformed("remove_keys message,c", "", &records),
        ["a=#1 b=#2", "log=<L> a=#1", ""]
    );
    assert_eq!(
        transformed("renew_record\nkeep_keys c,message", "z 1", &records),
        ["c=#3 message=<M> z=1", "c=#3 z=1", "c=#3 z=1"]
    );
}

#[test]
fn placeholders_have_their_values() {
    let of_tag = |name| {
        format!(
            "{name} {}\n",
            [0, 1, 2, 3, -1, -3]
                .map(|at| format!("${{tag_{name}[{at}]}}"))
                .join("|")
        )
    };
    let record = ["parts", "prefix", "suffix"].map(of_tag).concat()
        + "${tag} ${time}\nstage \"#{ENV['STAGE']}-1\"";
    assert_eq!(
        transformed("", &record, &["{}"]),
        [
            "parts=a|b|c||c|a prefix=a|a.b|a.b.c||a.b.c|a suffix=a.b.c|b.c|c||c|a.b.c \
          a.b.c=2018-09-20 12:08:19 +0700 stage=prod-1"
        ]
    );
    let record = r#"local ${time.strftime('%d/%b/%Y:%H %:z 100%%')}
        utc ${Time.at(record.dig("at", "s")).strftime("%T.%6NZ %s")}
        json {"z": [1, 2.5, null, "${tag}"],
              "a": true}"#;
    let json = "json={z=[#1 2.5 nil a.b.c] a=true}";
    assert_eq!(
        transformed("enable_ruby", record, &[r#"{"at":{"s":60.25}}"#, "{}"]),
        [
            format!(
                "at={{s=60.25}} local=20/Sep/2018:12 +07:00 100% utc=00:01:00.250000Z 60 {json}"
            ),
            format!("local=20/Sep/2018:12 +07:00 100% utc=nil {json}"),
        ]
    );
}

#[test]
fn the_time_can_come_from_a_field() {
    let conf = filter("", "renew_time_key at", "")
        + &filter("", "enable_ruby", "at ${time.strftime('%T.%LZ')}");
    let (config, output) = import(&(conf + &stdout("")), 0);
    output
        .says("fluent.conf:12: Fluentd wrote local time here and marked it Z; it is now true UTC");
    assert_eq!(
        outcome(config, &[("t", r#"{"at":"61.5"}"#), ("t", "{}")]),
        ["match1 t: at=00:01:01.500Z", "match1 t: at=05:09:19.100Z"]
    );
}

#[test]
fn text_stays_text() {
    let record = r##"'k"]: $HOME' 'x") where false \ $$ $STAGE #'
        lines "a\nb: c""##;
    assert_eq!(
        transformed("remove_keys a.*", record, &[r#"{"a.*":1,"ab":2}"#]),
        ["ab=#2 k\"]: $HOME=x\") where false \\ $$ $STAGE # lines=a\nb: c"]
    );
    let (config, _) = import(&stdout(r#"a")$STAGE"#), 0);
    assert_eq!(
        outcome(config, &[("a\")$STAGE", "{}")]),
        ["match1 a\")$STAGE: "]
    );
}

#[test]
fn includes_are_read_in_order_from_the_including_file() {
    let job = Job::empty();
    job.write("conf.d/2.conf", "<match b>\n@include parts/s3\n</match>\n");
    job.write("conf.d/parts/s3", "@type s3");
    job.write("conf.d/1.conf", stdout("a"));
    let output = import_in(
        &job,
        "@include conf.d/*.conf\n@include gone.conf\n@include http://127.0.0.1:1/x\n",
    );
    output
        .exits(3)
        .says("conf.d/2.conf:1: this `s3` output is left out; `file/not_imported_match2`");
    output
        .says("fluent.conf:2: there is no file gone.conf")
        .says("fluent.conf:3: only local paths");
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    for (conf, cause) in [
        (String::new(), "1: it has no <source>"),
        (
            "\n<match a>\n@type null\n".to_owned(),
            "2: <match> is never closed",
        ),
        (
            "<match a>\n<buffer>\n</match>".to_owned(),
            "3: expected </buffer> for line 2",
        ),
        ("</match>".to_owned(), "1: </match> closes nothing"),
        ("<match a\n".to_owned(), "1: expected >"),
        ("<match a>\n</match>".to_owned(), "1: <match> needs `@type`"),
        ("a \"b\n\n".to_owned(), "1: this quote is never closed"),
        ("a \"b\" c".to_owned(), "1: expected the end of the line"),
        ("a \"\\d\"".to_owned(), "1: unknown escape"),
        ("\na [1,\n".to_owned(), "2: this JSON value is never closed"),
        (
            format!("a {}{}", "[".repeat(100_000), "]".repeat(100_000)),
            "1: a value that starts with [ or { must be JSON",
        ),
        (
            "<a>\n".repeat(100_000),
            "33: sections and includes are nested more than 32 deep",
        ),
        (
            "@include fluent.conf".to_owned(),
            "1: sections and includes are nested",
        ),
        (
            stdout(&"a".repeat(40_000)).repeat(2),
            "4: the patterns come to more than 64 KiB",
        ),
        (stdout("a").repeat(501), "1501: there are more than 500"),
        (
            format!("<match a>\n{GRIDDB}</match>"),
            "1: <match> needs `password`",
        ),
        (derive("a", "key1 n"), "1: derive needs `tag`"),
        (
            derive("a", "key1 n\ntag b\nmin low"),
            "5: `min` must be a whole number",
        ),
        (
            filter("a", "keep_keys a", ""),
            "3: `keep_keys` needs `renew_record true`",
        ),
        (
            "<source>\n@type forward\n@label @X\n</source>".to_owned(),
            "3: `@label` must be the name of a <label>",
        ),
    ] {
        let output = import_in(&Job::empty(), conf);
        assert_eq!(
            output.exits(1).says(&format!("fluent.conf:{cause}")).stdout,
            ""
        );
    }
    import_in(&Job::empty(), b"\n# caf\xe9")
        .exits(1)
        .says("fluent.conf: line 2: it is not UTF-8");
}
