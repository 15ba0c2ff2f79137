//! Replacing `${env:NAME}`, `${file:PATH}`, a leading `$NAME` and `$$` in values.
//!
//! Substituted text is never scanned again, so a password may hold any character.

use crate::error::child_path;
use crate::node::{Expanded, Node, Value};
use crate::source::{read_file, read_variable};
use crate::substituted::Substitution;
use crate::yaml::{self, Growth};
use crate::{ConfigError, InvalidValue};

const MAX_NESTING: usize = 8;
const ESCAPE_ADVICE: &str = "write `$$` for a literal `$`";
const TAG_ADVICE: &str = "`${tag}` is Fluentd's placeholder; write `%{tag}` for the tag, or put a \
                          part of it in an attribute and write `%{KEY}`. An environment variable \
                          of that name is `${env:tag}`";

/// Expands every value below `node`, which stands at `path`.
pub(crate) fn expand(node: &mut Node, path: &str, growth: &mut Growth) -> Result<(), ConfigError> {
    match (&mut node.value, &node.text) {
        (Value::Map(entries), _) => entries.iter_mut().try_for_each(|(key, child)| {
            let path = child_path(path, key);
            // Paths repeat their keys, so a long key over many values costs time too.
            growth
                .add(path.len())
                .map_err(|why| ConfigError::new("", why))?;
            expand(child, &path, growth)
        }),
        (Value::List(items), _) => items
            .iter_mut()
            .try_for_each(|item| expand(item, path, growth)),
        (Value::Text, Some(text)) if text.contains('$') => {
            let expansion = Expansion {
                path,
                growth,
                substitutions: Vec::new(),
            };
            *node = expansion
                .value(text)
                .map_err(|why| ConfigError::new(path, why))?;
            Ok(())
        }
        _ => Ok(()),
    }
}

/// The expansion of one value.
struct Expansion<'a> {
    path: &'a str,
    growth: &'a mut Growth,
    substitutions: Vec<Substitution>,
}

/// What a reference stands for (nothing, for an unset variable), and the text that follows it.
type Resolved<'t> = (Option<String>, &'t str);

impl Expansion<'_> {
    fn value(mut self, text: &str) -> Result<Node, InvalidValue> {
        let leading = self.leading_reference(text)?;
        // `$NAME` is a reference only while the variable is set, so it is remembered in the form
        // that always is one.
        let written = match (&leading, self.substitutions.first()) {
            (Some((_, rest)), Some(first)) if !text.starts_with("${") => {
                format!("{}{rest}", first.reference)
            }
            _ => text.to_owned(),
        };
        let node = match leading {
            Some((None, "")) => Node::default(),
            Some((Some(whole), "")) => self.typed(whole)?,
            Some((first, rest)) => Node::from_text(self.splice(first.unwrap_or_default(), rest)?),
            None => Node::from_text(self.splice(String::new(), text)?),
        };
        let expanded = Expanded {
            written,
            substitutions: self.substitutions,
        };
        Ok(Node {
            expansion: Some(expanded.into()),
            ..node
        })
    }

    /// Text that is a whole value is read as YAML, while a string field still gets it untouched.
    fn typed(&mut self, text: String) -> Result<Node, InvalidValue> {
        let value = match yaml::parse(&text, self.growth).map(|node| node.value) {
            // A password such as `#abc` or `null` must not vanish.
            Ok(Value::Null) | Err(_) => Value::Text,
            Ok(value) => value,
        };
        self.growth.add(text.len())?;
        Ok(Node {
            value,
            ..Node::from_text(text)
        })
    }

    fn leading_reference<'t>(
        &mut self,
        text: &'t str,
    ) -> Result<Option<Resolved<'t>>, InvalidValue> {
        if let Some(inside) = text.strip_prefix("${") {
            return self.reference(inside, 1).map(Some);
        }
        let Some(after) = text.strip_prefix('$') else {
            return Ok(None);
        };
        let (name, rest) = after.split_at(after.find(|c| !is_name_char(c)).unwrap_or(after.len()));
        if !is_name(name) {
            return Ok(None);
        }
        let Some(value) = read_variable(name)? else {
            return Ok(None);
        };
        self.note_substitution(format!("${{env:{name}}}"), &value);
        Ok(Some((Some(value), rest)))
    }

    fn note_substitution(&mut self, reference: String, value: &str) {
        self.substitutions.push(Substitution {
            reference,
            value: value.to_owned(),
        });
    }

    fn splice(&mut self, mut out: String, mut rest: &str) -> Result<String, InvalidValue> {
        while let Some((before, after)) = rest.split_once('$') {
            out.push_str(before);
            if let Some(inside) = after.strip_prefix('{') {
                let (value, following) = self.reference(inside, 1)?;
                out.push_str(&value.unwrap_or_default());
                rest = following;
            } else {
                out.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
            }
        }
        Ok(out + rest)
    }

    /// Resolves the reference whose `${` came just before `rest`.
    fn reference<'t>(
        &mut self,
        mut rest: &'t str,
        nesting: usize,
    ) -> Result<Resolved<'t>, InvalidValue> {
        if nesting > MAX_NESTING {
            return Err(format!("references are nested more than {MAX_NESTING} deep").into());
        }
        let mut body = String::new();
        loop {
            let Some(stop) = rest.find(['$', '}']) else {
                return Err(format!("`${{` is never closed; {ESCAPE_ADVICE}").into());
            };
            body.push_str(&rest[..stop]);
            if let Some(following) = rest[stop..].strip_prefix('}') {
                let value = self.look_up(&body)?;
                self.growth.add(value.as_ref().map_or(0, String::len))?;
                return Ok((value, following));
            }
            let Some(inside) = rest[stop..].strip_prefix("${") else {
                return Err("inside a reference, `$` can only open another reference".into());
            };
            let (value, following) = self.reference(inside, nesting + 1)?;
            body.push_str(&value.unwrap_or_default());
            rest = following;
        }
    }

    fn look_up(&mut self, body: &str) -> Result<Option<String>, InvalidValue> {
        // Read as an unset variable, Fluentd's placeholder would vanish, and every tag would go to
        // one place.
        if body.starts_with("tag[") || (body == "tag" && read_variable(body)?.is_none()) {
            return Err(TAG_ADVICE.to_owned().into());
        }
        match body.split_once(':').unwrap_or(("env", body)) {
            ("env", selector) => self.variable(selector),
            ("yaml", text) => Ok(Some(text.to_owned())),
            ("file", path) => {
                let text = read_file(path).map_err(|why| format!("{path}: {why}"))?;
                self.note_substitution(format!("${{file:{path}}}"), &text);
                Ok(Some(text))
            }
            _ => Err(format!(
                "unknown scheme in a reference; use ${{env:NAME}}, ${{env:NAME:-default}} or \
                 ${{file:PATH}}, or {ESCAPE_ADVICE}"
            )
            .into()),
        }
    }

    fn variable(&mut self, selector: &str) -> Result<Option<String>, InvalidValue> {
        let (name, default) = selector
            .split_once(":-")
            .map_or((selector, None), |(name, default)| (name, Some(default)));
        if !is_name(name) {
            return Err(format!(
                "a variable's name is letters, digits and `_`, and does not start with a digit; \
                 {ESCAPE_ADVICE}"
            )
            .into());
        }
        let value = read_variable(name)?;
        if let Some(value) = &value {
            self.note_substitution(format!("${{env:{name}}}"), value);
        }
        let value = value.or_else(|| default.map(str::to_owned));
        if value.is_none() {
            tracing::warn!("{}: the environment variable {name} is not set", self.path);
        }
        Ok(value)
    }
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub(crate) fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_name_char)
}
