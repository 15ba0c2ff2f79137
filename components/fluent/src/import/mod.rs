//! Turning Fluentd's `fluent.conf` into a Freshet configuration.

mod element;
mod expressions;
mod graph;
mod plugins;
mod ruby;
mod rules;
mod syntax;
mod transformer;

use std::path::Path;

use freshet_config::import::{ImportError, Imported, mapping};
use freshet_ottl::TagPattern;
use serde_yaml::Mapping;

use self::element::{Element, Place, Report};
use self::graph::Source;
use self::rules::{Match, Output};

/// Of sources, filters and matches together. Each may become a pipeline, and each router may list
/// them all.
const MAX_DIRECTIVES: usize = 500;
/// Of all patterns together, for the same reason.
const MAX_PATTERN_BYTES: usize = 64 << 10;
const EVERY_TAG: &str = "**";
/// The fields that the receiver makes a record's body.
const BODY_KEYS: [&str; 2] = ["message", "log"];

/// Translates a Fluentd configuration, with the files that it includes.
pub fn import_config(file: &Path) -> Result<Imported, ImportError> {
    let mut import = Import::default();
    let mut root = syntax::parse(file, &mut import.report)?;
    let mut labels = Vec::new();
    for mut label in root.take_children("label") {
        let name = label
            .argument
            .plain()
            .filter(|name| !name.is_empty() && !labels.contains(&name.to_string()));
        let name = name
            .ok_or_else(|| label.place.error("<label> needs a name of its own"))?
            .to_owned();
        import.rules(&mut label, Some(&name))?;
        label.finish(&[], &mut import.report);
        labels.push(name);
    }
    import.rules(&mut root, None)?;
    let mut sources = Vec::new();
    for source in root.take_children("source") {
        sources.extend(import.source(source, &labels)?);
    }
    if import.directives == 0 {
        return Err(root
            .place
            .error("it has no <source>, <filter> or <match>; is it Fluentd's config?"));
    }

    let Import {
        mut report,
        filters,
        matches,
        ..
    } = import;
    if sources.is_empty() {
        report.note(
            &root.place,
            "there is no `forward` source, so one on localhost:24224 is added",
        );
        sources.push(Source {
            label: None,
            settings: plugins::default_receiver(),
        });
    }
    if matches.is_empty() {
        report.note(
            &root.place,
            "there is no <match>, so nothing is stored; `debug/unmatched` counts events",
        );
    }
    root.finish(&["system"], &mut report);
    let config = graph::config(sources, &filters, &matches, &mut report);
    Imported::new("Fluentd", &config, &report.notes, &report.omissions)
}

#[derive(Default)]
struct Import {
    report: Report,
    directives: usize,
    pattern_bytes: usize,
    /// Settings by processor id.
    filters: Mapping,
    matches: Vec<Match>,
}

impl Import {
    fn plugin(&mut self, directive: &mut Element) -> Result<String, ImportError> {
        self.directives += 1;
        if self.directives > MAX_DIRECTIVES {
            let why = format!("there are more than {MAX_DIRECTIVES} sources, filters and matches");
            return Err(directive.place.error(why));
        }
        self.pattern_bytes += directive.argument.plain().map_or(0, str::len);
        if self.pattern_bytes > MAX_PATTERN_BYTES {
            return Err(directive
                .place
                .error("the patterns come to more than 64 KiB"));
        }
        directive.plugin()
    }

    fn source(
        &mut self,
        mut source: Element,
        labels: &[String],
    ) -> Result<Option<Source>, ImportError> {
        let plugin = self.plugin(&mut source)?;
        if plugin != "forward" {
            self.report.omit(
                &source.place,
                format_args!("the input `{plugin}` has no equivalent"),
            );
            return Ok(None);
        }
        let mut label = None;
        if let Some(parameter) = source.take("@label") {
            let known = labels
                .iter()
                .find(|name| parameter.value.plain() == Some(name));
            label = Some(
                known
                    .ok_or_else(|| parameter.expected("the name of a <label>"))?
                    .clone(),
            );
        }
        Ok(Some(Source {
            label,
            settings: plugins::forward(source, &mut self.report)?,
        }))
    }

    /// Takes the filters and matches of a label, or of the top level.
    fn rules(&mut self, scope: &mut Element, label: Option<&str>) -> Result<(), ImportError> {
        let mut filters = Vec::new();
        let mut unused = Vec::new();
        for mut rule in scope
            .children
            .extract_if(.., |child| child.name == "filter" || child.name == "match")
        {
            let plugin = self.plugin(&mut rule)?;
            let place = rule.place.clone();
            let pattern = self.pattern(&rule);
            if rule.name == "filter" {
                filters.extend(self.filter(&plugin, rule, pattern.map(|(text, _)| text))?);
                unused.push(place);
                continue;
            }
            let (text, pattern, output) = match pattern {
                Some((text, pattern)) => (text, pattern, self.output(&plugin, rule)?),
                // Nothing tells which events were its own, and none of those may reach a later
                // match.
                None => {
                    let pattern = TagPattern::new(EVERY_TAG).map_err(|why| place.error(why))?;
                    (EVERY_TAG.to_owned(), pattern, Output::Unsupported)
                }
            };
            if matches!(output, Output::Unsupported) {
                let exporter = format!("file/not_imported_match{}", self.matches.len() + 1);
                let fate = format!("`{exporter}` keeps the events of `{text}` in a file");
                self.report.omit(
                    &place,
                    format_args!("this `{plugin}` output is left out; {fate}"),
                );
            }
            let label = label.map(Into::into);
            self.matches.push(Match {
                place,
                label,
                text,
                pattern,
                filters: filters.clone(),
                output,
            });
            unused.clear();
        }
        for place in unused {
            self.report.note(
                &place,
                "no <match> follows this filter, so it has no effect and is left out",
            );
        }
        Ok(())
    }

    fn pattern(&mut self, rule: &Element) -> Option<(String, TagPattern)> {
        let text = rule.argument.plain().map(|text| {
            if text.trim().is_empty() {
                EVERY_TAG
            } else {
                text
            }
        });
        let compiled = text
            .ok_or_else(|| "it holds Ruby".to_owned())
            .and_then(|text| {
                Ok((
                    text.to_owned(),
                    TagPattern::new(text).map_err(|why| why.to_string())?,
                ))
            });
        compiled
            .map_err(|why| {
                self.report
                    .omit(&rule.place, format_args!("the pattern is unusable: {why}"))
            })
            .ok()
    }

    /// Defines the processor, and gives its id.
    fn filter(
        &mut self,
        plugin: &str,
        rule: Element,
        pattern: Option<String>,
    ) -> Result<Option<String>, ImportError> {
        if plugin != "record_transformer" {
            self.report.omit(
                &rule.place,
                format_args!("the filter `{plugin}` has no equivalent; events pass unchanged"),
            );
            return Ok(None);
        }
        let Some(pattern) = pattern else {
            return Ok(None);
        };
        let group = mapping([
            (
                "conditions",
                vec![expressions::matches_tag(&pattern)].into(),
            ),
            (
                "statements",
                transformer::statements(rule, &mut self.report)?.into(),
            ),
        ]);
        let id = format!("transform/filter{}", self.filters.len() + 1);
        self.filters.insert(
            id.as_str().into(),
            mapping([("log_statements", vec![group].into())]).into(),
        );
        Ok(Some(id))
    }

    fn output(&mut self, plugin: &str, rule: Element) -> Result<Output, ImportError> {
        let report = &mut self.report;
        let output = match plugin {
            "griddb" => {
                plugins::griddb(rule, report)?.map(|settings| Output::Exporter("griddb", settings))
            }
            "derive" => plugins::derive(rule, report)?
                .map(|(settings, retag)| Output::Derive(settings, retag)),
            "stdout" => {
                report.note(
                    &rule.place,
                    "`stdout` becomes the `debug` exporter, whose lines look different",
                );
                rule.finish(&["buffer", "format", "output_type"], report);
                let settings = mapping([
                    ("verbosity", "normal".into()),
                    ("use_internal_logger", false.into()),
                ]);
                Some(Output::Exporter("debug", settings))
            }
            "null" => {
                rule.finish(&["buffer"], report);
                Some(Output::Null)
            }
            _ => None,
        };
        Ok(output.unwrap_or(Output::Unsupported))
    }
}

/// This machine's name, which stands in for that of the one that will run the configuration.
fn host_name(place: &Place, report: &mut Report) -> String {
    let name = sysinfo::System::host_name().unwrap_or_default();
    report.note(
        place,
        format_args!("the host name is written out as this machine's, `{name}`"),
    );
    name
}
