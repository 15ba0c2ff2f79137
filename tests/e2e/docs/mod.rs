//! The manual and the examples: every configuration in them is valid, and every relative link leads
//! somewhere.

mod configs;
mod markdown;

use std::fs;
use std::path::Path;

use self::markdown::Page;
use crate::support::fixtures::files_below;
use crate::support::job::Job;
use crate::support::project_path;

/// What a check found below one root.
#[derive(Default)]
struct Findings {
    checked: usize,
    /// Each begins with its file and line.
    problems: Vec<String>,
}

impl Findings {
    fn note(&mut self, file: &str, line: usize, outcome: Result<(), String>) {
        self.checked += 1;
        self.problems.extend(
            outcome
                .err()
                .map(|problem| format!("{file}:{line}: {problem}")),
        );
    }

    #[track_caller]
    fn assert_clean(&self) {
        assert!(self.checked > 0, "found nothing to check");
        assert!(
            self.problems.is_empty(),
            "of {} checked:\n{}",
            self.checked,
            self.problems.join("\n")
        );
    }

    /// There are just these problems, each given by its place and a part of its text.
    #[track_caller]
    fn assert_problems(&self, expected: &[(&str, &str)]) {
        let mut pairs = self.problems.iter().zip(expected);
        let alike =
            pairs.all(|(found, (place, text))| found.starts_with(place) && found.contains(text));
        assert!(
            alike && self.problems.len() == expected.len(),
            "{:#?}",
            self.problems
        );
    }
}

/// The path and text of each file below `folder` that has one of these endings.
fn read_all(root: &Path, folder: &str, endings: &[&str]) -> Vec<(String, String)> {
    let mut files = files_below(&root.join(folder));
    files.retain(|file| endings.iter().any(|ending| file.ends_with(ending)));
    files
        .iter()
        .map(|file| format!("{folder}/{file}"))
        .map(|file| read(root, file))
        .collect()
}

fn read(root: &Path, file: String) -> (String, String) {
    let text = fs::read_to_string(root.join(&file)).unwrap();
    (file, text)
}

fn pages(root: &Path) -> impl Iterator<Item = (String, Page)> {
    let files =
        [read(root, "README.md".into())]
            .into_iter()
            .chain(read_all(root, "docs", &[".md"]));
    files.map(|(file, text)| (file, Page::parse(&text)))
}

/// Checks the configurations that `wanted` picks. Cases of `freshet test` run on the one above them
/// on their page.
fn check_configs(root: &Path, wanted: impl Fn(&str) -> bool) -> Findings {
    let mut findings = Findings::default();
    for (file, page) in pages(root) {
        let mut config = String::new();
        for block in page.yaml_blocks {
            // With the lines before it left blank, a syntax error is reported at its line of the
            // page.
            let yaml = "\n".repeat(block.line - 1) + &block.text;
            let cases = configs::holds_cases(&yaml).then_some(yaml.as_str());
            if cases.is_none() {
                config.clone_from(&yaml);
            }
            if wanted(&config) {
                findings.note(&file, block.line, configs::check_block(&config, cases));
            }
        }
    }
    for (file, yaml) in read_all(root, "examples", &[".yaml", ".yml"]) {
        if wanted(&yaml) {
            findings.note(&file, 1, configs::check_whole(&yaml));
        }
    }
    findings
}

fn check_links(root: &Path) -> Findings {
    let mut findings = Findings::default();
    for (file, page) in pages(root) {
        for link in page
            .links
            .iter()
            .filter(|link| url::Url::parse(&link.text).is_err())
        {
            let outcome =
                follow(root, &file, &link.text).map_err(|why| format!("{}: {why}", link.text));
            findings.note(&file, link.line, outcome);
        }
    }
    findings
}

fn follow(root: &Path, from: &str, link: &str) -> Result<(), String> {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let page = root.join(from);
    let target = if path.is_empty() {
        page
    } else {
        page.parent().unwrap().join(path)
    };
    let target = target.canonicalize().map_err(|_| "no such file")?;
    if !target.starts_with(root.canonicalize().unwrap()) {
        return Err("outside the repository".into());
    }
    if anchor.is_empty() {
        return Ok(());
    }
    let Page { anchors, .. } =
        Page::parse(&fs::read_to_string(target).map_err(|error| error.to_string())?);
    if anchors.iter().any(|known| known == anchor) {
        return Ok(());
    }
    Err(format!("no such heading among {}", anchors.join(", ")))
}

#[test]
fn every_config_is_valid() {
    check_configs(&project_path(""), |yaml| !configs::declares(yaml, "kafka")).assert_clean();
}

#[test]
#[cfg_attr(not(feature = "kafka"), ignore = "needs the feature `kafka`")]
fn every_config_with_kafka_is_valid() {
    check_configs(&project_path(""), |yaml| configs::declares(yaml, "kafka")).assert_clean();
}

#[test]
fn every_relative_link_resolves() {
    check_links(&project_path("")).assert_clean();
}

#[test]
fn a_bad_config_is_found_with_its_line() {
    let blocks = [
        "processors: {threshold: {metrics: [a], default_level: 1, increase_scale_factor: 2, increase_after: 1s}}",
        "processors: {aggregate: {peroid: 5m}}",
        // These two are valid for as long as no pipeline uses them.
        "receivers: {filelog: {include: [a.log], storage: nowhere}}",
        "exporters: {otlp_http: {endpoint: 'http://localhost', auth: {authenticator: nobody}}}",
        "{receivers: {dbatcher: {}, fluentforward: {}}, exporters: {debug: {}}, \
          service: {pipelines: {rows: {receivers: [dbatcher], exporters: [debug]}}}}",
        "exporters: {debug: {sampling_initial: 5}}",
        "tls: {insecure: true}",
        "exporters: [}",
        "processors: {batch: {}}",
        "cases: [{name: wrong, input: [{body: a}], expect: [{body: b}]}]",
    ];
    let tree = Job::empty();
    tree.write("README.md", "");
    tree.write(
        "docs/a/b.md",
        blocks
            .map(|block| format!("```yaml\n{block}\n```\n"))
            .concat(),
    );
    tree.write("examples/partial.yaml", "exporters: {debug: {}}");
    check_configs(&tree.path(""), |_| true).assert_problems(&[
        ("docs/a/b.md:5: ", "did you mean `period`"),
        ("docs/a/b.md:8: ", r#""nowhere" is not configured"#),
        ("docs/a/b.md:11: ", r#""nobody" is not configured"#),
        ("docs/a/b.md:14: ", "fluentforward is in no pipeline"),
        ("docs/a/b.md:17: ", "sampling_initial"),
        ("docs/a/b.md:20: ", "tls: unknown key"),
        ("docs/a/b.md:23: ", "line 23"),
        ("docs/a/b.md:29: ", "FAIL wrong"),
        ("examples/partial.yaml:1: ", "at least one receiver"),
    ]);
}

#[test]
fn a_broken_link_is_found_with_its_line() {
    let tree = Job::empty();
    tree.write(
        "docs/a.md",
        "# `a_b`, or C\n## Twice\n## Twice\n```\n# Code\n```\n[up](../README.md) [x](#thrice)",
    );
    let links = [
        "[fine](docs/a.md#a_b-or-c) [fine](docs/a.md#twice-1) [fine](docs) [fine](https://example.com/#x)",
        "`[code](nothing.md)` ![image](missing.svg)",
        "[in a code block](docs/a.md#code)",
        "[above](../)",
    ];
    tree.write("README.md", links.join("\n"));
    check_links(&tree.path("")).assert_problems(&[
        ("README.md:2: ", "missing.svg: no such file"),
        ("README.md:3: ", "no such heading"),
        ("README.md:4: ", "outside the repository"),
        ("docs/a.md:7: ", "#thrice: no such heading"),
    ]);
}
