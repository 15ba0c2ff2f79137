//! Routers and pipelines: one pipeline for each `<match>`, with the filters that stand above it.

use freshet_config::import::mapping;
use serde_yaml::{Mapping, Value};

use super::element::Report;
use super::expressions::matches_tag;
use super::rules::{Match, Output, Route, onward_routes};

const UNMATCHED: &str = "logs/unmatched";

/// A `forward` source.
pub(super) struct Source {
    pub label: Option<String>,
    pub settings: Mapping,
}

pub(super) fn config(
    sources: Vec<Source>,
    filters: &Mapping,
    matches: &[Match],
    report: &mut Report,
) -> Mapping {
    let onward = onward_routes(matches, report);
    let mut graph = Graph {
        matches,
        ..Graph::default()
    };
    let several = sources.len() > 1;
    for (index, Source { label, settings }) in sources.into_iter().enumerate() {
        let suffix = if several {
            format!("/source{}", index + 1)
        } else {
            String::new()
        };
        let receiver = define(
            &mut graph.receivers,
            format!("fluentforward{suffix}"),
            settings,
        );
        let routes = (0..matches.len()).filter(|to| matches[*to].label == label);
        let routes = Vec::from_iter(routes.map(|to| Route { to, loops: false }));
        let router = graph.router(&suffix, &routes);
        let pipeline = pipeline(vec![receiver], Vec::new(), router);
        graph
            .pipelines
            .insert(format!("logs{suffix}").into(), pipeline);
    }

    let mut built = vec![None; matches.len()];
    while let Some(index) = (0..matches.len()).find(|at| built[*at].is_none() && graph.is_fed(*at))
    {
        built[index] = Some(graph.stages(index, filters, &onward[index]));
    }
    for (index, stages) in built.into_iter().enumerate() {
        match stages {
            Some((processors, exporter)) => {
                graph.add_pipeline(&pipeline_of(index), processors, exporter)
            }
            None => report.note(
                &matches[index].place,
                "no imported source reaches this, so it is left out",
            ),
        }
    }
    let counter = define(
        &mut graph.exporters,
        "debug/unmatched".to_owned(),
        Mapping::new(),
    );
    graph.add_pipeline(UNMATCHED, Vec::new(), counter);

    let mut config = mapping([
        ("receivers", graph.receivers.into()),
        ("processors", graph.processors.into()),
        ("connectors", graph.connectors.into()),
        ("exporters", graph.exporters.into()),
        (
            "service",
            mapping([("pipelines", graph.pipelines.into())]).into(),
        ),
    ]);
    config.retain(|_, section| *section != Value::from(Mapping::new()));
    config
}

#[derive(Default)]
struct Graph<'a> {
    matches: &'a [Match],
    receivers: Mapping,
    processors: Mapping,
    connectors: Mapping,
    exporters: Mapping,
    pipelines: Mapping,
    /// By pipeline, the connectors that lead to it.
    feeders: std::collections::HashMap<String, Vec<String>>,
}

impl Graph<'_> {
    fn is_fed(&self, index: usize) -> bool {
        self.feeders.contains_key(&pipeline_of(index))
    }

    fn router(&mut self, suffix: &str, routes: &[Route]) -> String {
        let id = format!(
            "{}{suffix}",
            if routes.is_empty() {
                "forward"
            } else {
                "routing"
            }
        );
        self.feeders
            .entry(UNMATCHED.to_owned())
            .or_default()
            .push(id.clone());
        let mut table = Vec::new();
        for route in routes {
            let target = if route.loops {
                UNMATCHED.to_owned()
            } else {
                pipeline_of(route.to)
            };
            if !route.loops {
                self.feeders
                    .entry(target.clone())
                    .or_default()
                    .push(id.clone());
            }
            let condition = matches_tag(&self.matches[route.to].text);
            table.push(mapping([
                ("condition", condition.into()),
                ("pipelines", vec![target].into()),
            ]));
        }
        let settings = match table.is_empty() {
            true => Mapping::new(),
            false => mapping([
                ("table", table.into()),
                ("default_pipelines", vec![UNMATCHED].into()),
            ]),
        };
        define(&mut self.connectors, id, settings)
    }

    /// Defines the processors and the exporter of a match, and gives their ids.
    fn stages(
        &mut self,
        index: usize,
        filters: &Mapping,
        onward: &[Route],
    ) -> (Vec<String>, String) {
        let rule = &self.matches[index];
        let name = format!("match{}", index + 1);
        let mut processors = rule.filters.clone();
        self.processors.extend(
            processors
                .iter()
                .map(|id| (id.as_str().into(), filters[id].clone())),
        );
        let exporter = match &rule.output {
            Output::Exporter(kind, settings) => define(
                &mut self.exporters,
                format!("{kind}/{name}"),
                settings.clone(),
            ),
            Output::Derive(settings, _) => {
                processors.push(define(
                    &mut self.processors,
                    format!("derive/{name}"),
                    settings.clone(),
                ));
                self.router(&format!("/{name}"), onward)
            }
            Output::Null => {
                let everything = mapping([("log_record", vec!["true"].into())]);
                let settings = mapping([("logs", everything.into())]);
                processors = vec![define(
                    &mut self.processors,
                    "filter/null".to_owned(),
                    settings,
                )];
                define(&mut self.exporters, "debug/null".to_owned(), Mapping::new())
            }
            Output::Unsupported => {
                let settings = mapping([
                    ("path", format!("not_imported_{name}.json").into()),
                    ("append", true.into()),
                ]);
                define(
                    &mut self.exporters,
                    format!("file/not_imported_{name}"),
                    settings,
                )
            }
        };
        (processors, exporter)
    }

    fn add_pipeline(&mut self, id: &str, processors: Vec<String>, exporter: String) {
        let receivers = self.feeders.remove(id).unwrap_or_default();
        self.pipelines
            .insert(id.into(), pipeline(receivers, processors, exporter));
    }
}

fn define(section: &mut Mapping, id: String, settings: Mapping) -> String {
    section.insert(id.as_str().into(), settings.into());
    id
}

fn pipeline_of(index: usize) -> String {
    format!("logs/match{}", index + 1)
}

fn pipeline(receivers: Vec<String>, processors: Vec<String>, exporter: String) -> Value {
    let lists = [
        ("receivers", receivers),
        ("processors", processors),
        ("exporters", vec![exporter]),
    ];
    let lists = lists.into_iter().filter(|(_, ids)| !ids.is_empty());
    Mapping::from_iter(lists.map(|(key, ids)| (key.into(), ids.into()))).into()
}
