//! A parsed Fluentd configuration. Its parts are taken as they are translated, so what is left can
//! be reported.

use std::fmt::Display;
use std::rc::Rc;

use freshet_config::import::{ImportError, literal};
use serde_yaml::{Mapping, Value};

/// Parameters of every plugin that have no bearing on the data.
const COSMETIC: [&str; 4] = ["@id", "id", "@log_level", "log_level"];

#[derive(Clone)]
pub(super) struct Place {
    pub file: Rc<str>,
    pub line: usize,
}

impl Place {
    pub fn say(&self, what: impl Display) -> String {
        format!("{}:{}: {what}", self.file, self.line)
    }

    pub fn error(&self, what: impl Display) -> ImportError {
        ImportError::new(&self.say(what))
    }
}

/// What the user is told. It names parameters and not their values, which may be secret.
#[derive(Default)]
pub(super) struct Report {
    pub notes: Vec<String>,
    pub omissions: Vec<String>,
}

impl Report {
    pub fn note(&mut self, place: &Place, what: impl Display) {
        self.notes.push(place.say(what));
    }

    pub fn omit(&mut self, place: &Place, what: impl Display) {
        self.omissions.push(place.say(what));
    }
}

#[derive(Clone)]
pub(super) enum Piece {
    Literal(String),
    /// An environment variable, as a reference in our syntax.
    Variable(String),
    /// Embedded Ruby that has no equivalent.
    Ruby,
}

#[derive(Clone, Default)]
pub(super) struct Text(pub Vec<Piece>);

impl Text {
    pub fn push(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Piece::Literal(last)) => *last += text,
            _ => self.0.push(Piece::Literal(text.to_owned())),
        }
    }

    /// The text, if it is known now.
    pub fn plain(&self) -> Option<&str> {
        match self.0.as_slice() {
            [] => Some(""),
            [Piece::Literal(text)] => Some(text),
            _ => None,
        }
    }

    /// A value that expands to the text.
    pub fn expandable(&self) -> Option<String> {
        let piece = |piece: &Piece| match piece {
            Piece::Literal(text) => Some(literal(text)),
            Piece::Variable(reference) => Some(reference.clone()),
            Piece::Ruby => None,
        };
        self.0.iter().map(piece).collect()
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(vec![Piece::Literal(text.to_owned())])
    }
}

pub(super) struct Parameter {
    pub key: String,
    pub value: Text,
    pub place: Place,
}

impl Parameter {
    pub fn plain(&self, report: &mut Report) -> Option<&str> {
        self.value.plain().or_else(|| self.omit_as_ruby(report))
    }

    pub fn expandable(&self, report: &mut Report) -> Option<String> {
        self.value
            .expandable()
            .or_else(|| self.omit_as_ruby(report))
    }

    fn omit_as_ruby<T>(&self, report: &mut Report) -> Option<T> {
        report.omit(
            &self.place,
            format_args!("the Ruby in `{}` has no equivalent here", self.key),
        );
        None
    }

    pub fn expected(&self, what: &str) -> ImportError {
        self.place
            .error(format_args!("`{}` must be {what}", self.key))
    }
}

pub(super) struct Element {
    pub name: String,
    pub argument: Text,
    pub place: Place,
    pub parameters: Vec<Parameter>,
    pub children: Vec<Element>,
}

impl Element {
    pub fn new(name: &str, argument: Text, place: Place) -> Self {
        Self {
            name: name.to_owned(),
            argument,
            place,
            parameters: Vec::new(),
            children: Vec::new(),
        }
    }

    /// The last mention of a key counts.
    pub fn take(&mut self, key: &str) -> Option<Parameter> {
        self.parameters
            .extract_if(.., |parameter| parameter.key == key)
            .last()
    }

    pub fn take_children(&mut self, name: &str) -> Vec<Self> {
        self.children
            .extract_if(.., |child| child.name == name)
            .collect()
    }

    /// The first such section. Any other is left to be reported.
    pub fn take_child(&mut self, name: &str) -> Option<Self> {
        self.children
            .iter()
            .position(|child| child.name == name)
            .map(|at| self.children.remove(at))
    }

    pub fn plugin(&mut self) -> Result<String, ImportError> {
        let current = self.take("@type");
        let older = self.take("type");
        let missing = || {
            self.place
                .error(format_args!("<{}> needs `@type`", self.name))
        };
        Ok(current
            .or(older)
            .ok_or_else(missing)?
            .value
            .plain()
            .unwrap_or("#{...}")
            .to_owned())
    }

    pub fn require(&self, keys: &[&str]) -> Result<(), ImportError> {
        match keys.iter().find(|key| {
            !self
                .parameters
                .iter()
                .any(|parameter| parameter.key == **key)
        }) {
            Some(key) => Err(self
                .place
                .error(format_args!("<{}> needs `{key}`", self.name))),
            None => Ok(()),
        }
    }

    pub fn text(&mut self, key: &str, report: &mut Report) -> Option<String> {
        self.take(key)?.expandable(report)
    }

    /// Moves text parameters into `settings`, each from its first name to its second.
    pub fn carry(&mut self, keys: &[(&str, &str)], settings: &mut Mapping, report: &mut Report) {
        for &(theirs, ours) in keys {
            settings.extend(
                self.text(theirs, report)
                    .map(|text| (ours.into(), text.into())),
            );
        }
    }

    pub fn flag(&mut self, key: &str, report: &mut Report) -> Result<Option<bool>, ImportError> {
        let Some(parameter) = self.take(key) else {
            return Ok(None);
        };
        match parameter.plain(report) {
            None => Ok(None),
            // A flag that only a comment follows has that comment as its value.
            Some(text) if ["", "true", "yes"].contains(&text) || text.starts_with('#') => {
                Ok(Some(true))
            }
            Some("false" | "no") => Ok(Some(false)),
            Some(_) => Err(parameter.expected("true or false")),
        }
    }

    pub fn integer(
        &mut self,
        key: &str,
        report: &mut Report,
    ) -> Result<Option<Value>, ImportError> {
        let Some(parameter) = self.take(key) else {
            return Ok(None);
        };
        let Some(text) = parameter.value.plain() else {
            return Ok(parameter.expandable(report).map(Value::from));
        };
        let number = text.replace('_', "").parse::<i64>();
        Ok(Some(
            number
                .map_err(|_| parameter.expected("a whole number"))?
                .into(),
        ))
    }

    /// A JSON array, or text with commas.
    pub fn list(
        &mut self,
        key: &str,
        report: &mut Report,
    ) -> Result<Vec<(String, Place)>, ImportError> {
        let Some(parameter) = self.take(key) else {
            return Ok(Vec::new());
        };
        let items: Vec<String> = match parameter.plain(report).unwrap_or_default() {
            json if json.starts_with('[') => {
                serde_json::from_str(json).map_err(|_| parameter.expected("a list of strings"))?
            }
            text => text
                .split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .map(Into::into)
                .collect(),
        };
        Ok(items
            .into_iter()
            .map(|item| (item, parameter.place.clone()))
            .collect())
    }

    /// Reports all that was not taken. The parameters and sections in `harmless` do not affect the
    /// data.
    pub fn finish(self, harmless: &[&str], report: &mut Report) {
        let parameters = self
            .parameters
            .iter()
            .map(|it| (&it.key, format!("`{}`", it.key), &it.place));
        let children = self
            .children
            .iter()
            .map(|it| (&it.name, format!("<{}>", it.name), &it.place));
        for (name, shown, place) in parameters.chain(children) {
            if harmless.iter().chain(&COSMETIC).any(|known| known == name) {
                report.note(
                    place,
                    format_args!("{shown} is left out; it does not change the records"),
                );
            } else {
                report.omit(place, format_args!("{shown} has no equivalent"));
            }
        }
    }
}
