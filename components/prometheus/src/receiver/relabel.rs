//! Prometheus's relabelling, for targets and for samples.

use std::borrow::Cow;

use freshet_ottl::go_regex;
use md5::{Digest, Md5};
use regex::Regex;
use serde::Deserialize;

use super::exposition::Label;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    #[default]
    Replace,
    Keep,
    Drop,
    KeepEqual,
    DropEqual,
    HashMod,
    LabelMap,
    LabelDrop,
    LabelKeep,
    Lowercase,
    Uppercase,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    source_labels: Vec<String>,
    separator: Option<String>,
    regex: Option<String>,
    modulus: u64,
    target_label: String,
    replacement: Option<String>,
    action: String,
}

#[derive(Deserialize)]
#[serde(try_from = "Written")]
pub(super) struct Rule {
    action: Action,
    sources: Vec<String>,
    separator: String,
    regex: Regex,
    modulus: u64,
    target: String,
    replacement: String,
}

impl TryFrom<Written> for Rule {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let action = match written.action.to_lowercase() {
            name if name.is_empty() => Action::Replace,
            name => serde_json::from_value(name.into()).map_err(|_| {
                "the action is one of replace, keep, drop, keepequal, dropequal, hashmod, labelmap, labeldrop, labelkeep, lowercase and uppercase"
            })?,
        };
        let needs_target = !matches!(
            action,
            Action::Keep | Action::Drop | Action::LabelMap | Action::LabelDrop | Action::LabelKeep
        );
        if needs_target && written.target_label.is_empty() {
            return Err("this action needs a target_label".to_owned());
        } else if action == Action::HashMod && written.modulus == 0 {
            return Err("hashmod needs a modulus".to_owned());
        } else if matches!(action, Action::LabelDrop | Action::LabelKeep)
            && !written.source_labels.is_empty()
        {
            return Err("this action matches the names of labels with its regex, and takes no source_labels".to_owned());
        }
        let pattern = format!("^(?s:{})$", written.regex.as_deref().unwrap_or("(.*)"));
        Ok(Self {
            action,
            sources: written.source_labels,
            separator: written.separator.unwrap_or(";".to_owned()),
            regex: go_regex(&pattern).map_err(|why| why.to_string())?,
            modulus: written.modulus,
            target: written.target_label,
            replacement: written.replacement.unwrap_or("$1".to_owned()),
        })
    }
}

pub(super) fn get<'l>(labels: &'l [Label<'_>], name: &str) -> &'l str {
    labels
        .iter()
        .find(|(own, _)| own == name)
        .map_or("", |(_, value)| value)
}

/// A label without a value is none.
fn set(labels: &mut Vec<Label<'_>>, name: String, value: String) {
    labels.retain(|(own, _)| *own != name);
    if !name.is_empty() && !value.is_empty() {
        labels.push((name.into(), value.into()));
    }
}

/// Changes `labels` by each rule in turn. False if one drops them.
pub(super) fn relabel(rules: &[Rule], labels: &mut Vec<Label<'_>>) -> bool {
    rules.iter().all(|rule| rule.apply(labels))
}

impl Rule {
    fn source<'l>(&self, labels: &'l [Label<'_>]) -> Cow<'l, str> {
        match &self.sources[..] {
            [only] => get(labels, only).into(),
            names => Vec::from_iter(names.iter().map(|name| get(labels, name)))
                .join(&self.separator)
                .into(),
        }
    }

    /// `templates` with the groups of the regex filled in, if that matches `text`.
    fn expand<const N: usize>(&self, text: &str, templates: [&str; N]) -> Option<[String; N]> {
        let groups = self.regex.captures(text)?;
        Some(templates.map(|template| {
            let mut expanded = String::new();
            groups.expand(template, &mut expanded);
            expanded
        }))
    }

    fn apply(&self, labels: &mut Vec<Label<'_>>) -> bool {
        let source = self.source(labels);
        let value = match self.action {
            Action::Keep => return self.regex.is_match(&source),
            Action::Drop => return !self.regex.is_match(&source),
            Action::KeepEqual => return source == get(labels, &self.target),
            Action::DropEqual => return source != get(labels, &self.target),
            Action::Lowercase => source.to_lowercase(),
            Action::Uppercase => source.to_uppercase(),
            Action::HashMod => {
                let digest = Md5::digest(source.as_bytes());
                (digest
                    .last_chunk()
                    .map_or(0, |low| u64::from_be_bytes(*low))
                    % self.modulus)
                    .to_string()
            }
            Action::Replace => {
                if let Some([name, value]) = self.expand(&source, [&self.target, &self.replacement])
                {
                    set(labels, name, value);
                }
                return true;
            }
            Action::LabelMap => {
                let renamed = |(name, value): &Label<'_>| {
                    Some((self.expand(name, [&self.replacement])?, value.to_string()))
                };
                for ([name], value) in Vec::from_iter(labels.iter().filter_map(renamed)) {
                    set(labels, name, value);
                }
                return true;
            }
            Action::LabelDrop | Action::LabelKeep => {
                labels.retain(|(name, _)| {
                    self.regex.is_match(name) == (self.action == Action::LabelKeep)
                });
                return true;
            }
        };
        set(labels, self.target.clone(), value);
        true
    }
}
