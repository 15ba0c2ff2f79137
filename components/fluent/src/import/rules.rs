//! Each `<match>`, and which of them the events that `derive` emits can reach.
//!
//! Pipelines cannot form a cycle, so a `derive` cannot simply feed the first router again. It gets
//! one of its own, with only the matches that its tags may meet.

use freshet_ottl::TagPattern;
use serde_yaml::Mapping;

use super::element::{Place, Report};

pub(super) struct Match {
    pub place: Place,
    /// None at the top level.
    pub label: Option<String>,
    pub text: String,
    pub pattern: TagPattern,
    /// The ids of the filters above it.
    pub filters: Vec<String>,
    pub output: Output,
}

pub(super) enum Output {
    /// Its type and settings.
    Exporter(&'static str, Mapping),
    Derive(Mapping, Retag),
    Null,
    Unsupported,
}

pub(super) enum Retag {
    Fixed(String),
    /// Each ends in a dot, or is empty.
    Prefixes {
        remove: String,
        add: String,
    },
}

impl Retag {
    fn apply(&self, tag: &str) -> String {
        match self {
            Self::Fixed(fixed) => fixed.clone(),
            Self::Prefixes { remove, add } => {
                format!("{add}{}", tag.strip_prefix(remove).unwrap_or(tag))
            }
        }
    }

    /// How the result starts, for every tag that starts with `stem`.
    fn stem(&self, stem: &str) -> String {
        match self {
            Self::Prefixes { remove, add } if remove.starts_with(stem) && !remove.is_empty() => {
                add.clone()
            }
            _ => self.apply(stem),
        }
    }
}

impl Match {
    fn retag(&self) -> Option<&Retag> {
        if let Output::Derive(_, retag) = &self.output {
            Some(retag)
        } else {
            None
        }
    }

    /// For each alternative, the text that all its tags start with.
    fn stems(&self) -> impl Iterator<Item = &str> {
        self.text.split_whitespace().map(|word| {
            let (stem, rest) =
                word.split_at(word.find(['*', '{', '\\', '/']).unwrap_or(word.len()));
            if rest.starts_with("**") {
                stem.strip_suffix('.').unwrap_or(stem)
            } else {
                stem
            }
        })
    }

    /// Whether it is plain that it takes every tag that starts with `stem`.
    fn covers(&self, stem: &str) -> bool {
        let mut starts = self
            .text
            .split_whitespace()
            .filter_map(|word| word.strip_suffix("**"));
        starts.any(|start| !start.contains(['*', '{', '\\']) && stem.starts_with(start))
    }

    /// Typical tags that it takes.
    fn samples(&self) -> impl Iterator<Item = String> {
        let first_choice = |part: &str| match part.split_once('}') {
            Some((choices, after)) => {
                format!("{}{after}", choices.split(',').next().unwrap_or_default())
            }
            None => part.to_owned(),
        };
        let sample = move |word: &str| {
            String::from_iter(word.split('{').map(first_choice)).replace("**", "*")
        };
        let samples = self
            .text
            .split_whitespace()
            .map(move |word| sample(word).replace('*', "x"));
        samples.filter(|tag| self.pattern.matches(tag))
    }
}

/// One row of a router.
pub(super) struct Route {
    /// The match whose pattern is tested.
    pub to: usize,
    /// The events have been through that match, so they are set aside.
    pub loops: bool,
}

/// For each match, the routes of the events that it emits, in order. Only `derive` has any.
pub(super) fn onward_routes(matches: &[Match], report: &mut Report) -> Vec<Vec<Route>> {
    let mut chains = Chains {
        next: vec![Vec::new(); matches.len()],
    };
    let mut loops = Vec::new();
    // Chains that real tags follow come first, so that one that is merely possible never displaces
    // them.
    for (start, rule) in matches
        .iter()
        .enumerate()
        .filter(|(_, rule)| rule.retag().is_some())
    {
        for tag in rule
            .samples()
            .filter(|tag| first(matches, rule.label.as_deref(), tag) == Some(start))
        {
            loops.extend(chains.follow(matches, start, tag));
        }
    }
    let routes = |(from, rule): (usize, &Match)| {
        let Some(retag) = rule.retag() else {
            return Vec::new();
        };
        let candidates = candidates(matches, rule, retag);
        if candidates.is_empty() {
            report.note(
                &rule.place,
                "no <match> takes what this emits; `debug/unmatched` counts it",
            );
        }
        let route = |to: usize| {
            let route = Route {
                to,
                loops: !chains.link(from, to),
            };
            let Place { file, line } = &matches[to].place;
            let fate = "which it has already passed; `debug/unmatched` counts and drops it";
            if loops.contains(&(from, to)) {
                report.omit(
                    &rule.place,
                    format_args!("a loop: what this emits goes to {file}:{line}, {fate}"),
                );
            } else if route.loops {
                report.note(
                    &rule.place,
                    format_args!("an unusual tag may loop to {file}:{line}, {fate}"),
                );
            }
            route
        };
        candidates.into_iter().map(route).collect()
    };
    matches.iter().enumerate().map(routes).collect()
}

fn first(matches: &[Match], label: Option<&str>, tag: &str) -> Option<usize> {
    matches
        .iter()
        .position(|rule| rule.label.as_deref() == label && rule.pattern.matches(tag))
}

/// Every match that might take what `rule` emits. The plugin emits at the top level, even from
/// within a label.
fn candidates(matches: &[Match], rule: &Match, retag: &Retag) -> Vec<usize> {
    if let Retag::Fixed(tag) = retag {
        return Vec::from_iter(first(matches, None, tag));
    }
    let mut stems = Vec::from_iter(rule.stems().map(|stem| retag.stem(stem)));
    let mut found = Vec::new();
    for (index, other) in matches
        .iter()
        .enumerate()
        .filter(|(_, other)| other.label.is_none())
    {
        if other.stems().any(|its| {
            stems
                .iter()
                .any(|stem| stem.starts_with(its) || its.starts_with(stem))
        }) {
            found.push(index);
        }
        stems.retain(|stem| !other.covers(stem));
    }
    found
}

/// Which matches feed which, kept free of cycles.
struct Chains {
    next: Vec<Vec<usize>>,
}

impl Chains {
    /// Links the matches that `tag` passes, up to the link that would close a cycle, which it
    /// returns.
    fn follow(
        &mut self,
        matches: &[Match],
        mut from: usize,
        mut tag: String,
    ) -> Option<(usize, usize)> {
        loop {
            tag = matches[from].retag()?.apply(&tag);
            let to = first(matches, None, &tag)?;
            if !self.link(from, to) {
                return Some((from, to));
            }
            from = to;
        }
    }

    /// Adds the link, unless it would close a cycle.
    fn link(&mut self, from: usize, to: usize) -> bool {
        if self.next[from].contains(&to) {
            return true;
        }
        let mut seen = vec![false; self.next.len()];
        let mut pending = vec![to];
        while let Some(at) = pending.pop() {
            if !std::mem::replace(&mut seen[at], true) {
                pending.extend(&self.next[at]);
            }
        }
        if !seen[from] {
            self.next[from].push(to);
        }
        !seen[from]
    }
}
