//! Fluentd's configuration syntax.

use std::path::Path;
use std::sync::LazyLock;

use freshet_config::import::{ImportError, read};
use regex::Regex;

use super::element::{Element, Parameter, Piece, Place, Report, Text};
use super::host_name;

/// Of sections and included files together. It also ends a file that includes itself.
const MAX_DEPTH: usize = 32;
const MAX_FILES: usize = 1000;
const MAX_TOTAL_BYTES: usize = 4 << 20;

/// `ENV['X']`, `ENV['X'] || 'default'`, `ENV.fetch('X')` and `ENV.fetch('X', 'default')`.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"\s*['"]([A-Za-z_][0-9A-Za-z_]*)['"]\s*"#;
    let default = r#"\s*(?:['"]([^'"\\$#}]*)['"]|([0-9]+))\s*"#;
    Regex::new(&format!(
        r"^ENV(?:\[{name}\]\s*(?:\|\|{default})?|\.fetch\({name}(?:,{default})?\))$"
    ))
    .expect("the pattern is valid")
});

pub(super) fn parse(file: &Path, report: &mut Report) -> Result<Element, ImportError> {
    let place = Place {
        file: file.display().to_string().into(),
        line: 1,
    };
    let mut root = Element::new("", Text::default(), place);
    Files {
        report,
        count: 0,
        bytes: 0,
    }
    .read_into(&mut root, file, 0)?;
    Ok(root)
}

struct Files<'r> {
    report: &'r mut Report,
    count: usize,
    bytes: usize,
}

impl Files<'_> {
    fn read_into(
        &mut self,
        parent: &mut Element,
        path: &Path,
        depth: usize,
    ) -> Result<(), ImportError> {
        let text = read(path)?;
        let place = Place {
            file: path.display().to_string().into(),
            line: 1,
        };
        self.count += 1;
        self.bytes += text.len();
        if self.count > MAX_FILES || self.bytes > MAX_TOTAL_BYTES {
            return Err(place.error(format_args!(
                "the includes come to more than {MAX_FILES} files or 4 MiB"
            )));
        }
        let mut parser = Parser {
            files: self,
            path,
            rest: &text,
            place,
        };
        match parser.contents(parent, depth)? {
            None => Ok(()),
            Some((name, place)) => Err(place.error(format_args!("</{name}> closes nothing"))),
        }
    }
}

struct Parser<'a, 'r> {
    files: &'a mut Files<'r>,
    path: &'a Path,
    rest: &'a str,
    place: Place,
}

impl<'a> Parser<'a, '_> {
    /// Reads up to the end of the file, or to a closing tag, which it returns.
    fn contents(
        &mut self,
        parent: &mut Element,
        depth: usize,
    ) -> Result<Option<(&'a str, Place)>, ImportError> {
        if depth > MAX_DEPTH {
            let why = format!("sections and includes are nested more than {MAX_DEPTH} deep");
            return Err(self.place.error(why));
        }
        loop {
            self.take_while(char::is_whitespace);
            let place = self.place.clone();
            if self.rest.is_empty() {
                return Ok(None);
            } else if self.rest.starts_with('#') {
                self.end_line()?;
            } else if self.eat("</") {
                let name = self.name()?;
                self.end_tag()?;
                return Ok(Some((name, place)));
            } else if self.eat("<") {
                parent.children.push(self.section(place, depth)?);
            } else {
                let key = self.key()?;
                let parameter = Parameter {
                    key,
                    value: self.value()?,
                    place,
                };
                self.end_line()?;
                if parameter.key == "@include"
                    || (parameter.key == "include" && parent.name.is_empty())
                {
                    self.include(&parameter, parent, depth + 1)?;
                } else {
                    parent.parameters.push(parameter);
                }
            }
        }
    }

    fn section(&mut self, place: Place, depth: usize) -> Result<Element, ImportError> {
        let name = self.name()?;
        let argument = match self.quoted()? {
            Some(text) => text,
            None => self.take_while(|c| c != '>' && c != '\n').trim_end().into(),
        };
        self.end_tag()?;
        let mut element = Element::new(name, argument, place);
        match self.contents(&mut element, depth + 1)? {
            Some((closed, _)) if closed == name => Ok(element),
            Some((closed, place)) => {
                let opened = element.place.line;
                Err(place.error(format_args!(
                    "expected </{name}> for line {opened}, but found </{closed}>"
                )))
            }
            None => Err(element
                .place
                .error(format_args!("<{name}> is never closed"))),
        }
    }

    fn include(
        &mut self,
        what: &Parameter,
        parent: &mut Element,
        depth: usize,
    ) -> Result<(), ImportError> {
        let place = &what.place;
        let report = &mut *self.files.report;
        let Some(target) = what.plain(report) else {
            return Ok(());
        };
        let target = target.strip_prefix("file://").unwrap_or(target);
        if target.contains("://") || target.contains('{') {
            report.omit(
                place,
                "only local paths are included, with the wildcards *, ? and [...]",
            );
            return Ok(());
        }
        let directory =
            glob::Pattern::escape(&self.path.parent().unwrap_or(self.path).to_string_lossy());
        let options = glob::MatchOptions {
            require_literal_leading_dot: true,
            ..glob::MatchOptions::new()
        };
        let found = glob::glob_with(
            &Path::new(&directory).join(target).to_string_lossy(),
            options,
        );
        let found = found.map_err(|why| place.error(why))?.take(MAX_FILES + 1);
        let paths: Vec<_> = found
            .collect::<Result<_, _>>()
            .map_err(|why| place.error(why))?;
        if paths.is_empty() && target.contains('*') {
            report.note(place, format_args!("no file matches {target}"));
        } else if paths.is_empty() {
            report.omit(place, format_args!("there is no file {target}"));
        }
        paths
            .iter()
            .try_for_each(|path| self.files.read_into(parent, path, depth))
    }

    fn name(&mut self) -> Result<&'a str, ImportError> {
        let name = self.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
        self.blanks();
        Some(name)
            .filter(|name| !name.is_empty())
            .ok_or_else(|| self.place.error("expected a section's name"))
    }

    fn key(&mut self) -> Result<String, ImportError> {
        let text = self
            .quoted()?
            .unwrap_or_else(|| self.take_while(|c| !c.is_whitespace()).into());
        self.blanks();
        text.plain().map(Into::into).ok_or_else(|| {
            self.place
                .error("Ruby in a parameter's name is not supported")
        })
    }

    fn value(&mut self) -> Result<Text, ImportError> {
        if self.rest.starts_with(['[', '{']) {
            return self.json();
        }
        if let Some(text) = self.quoted()? {
            return Ok(text);
        }
        // Here only a `#` after a blank starts a comment.
        let line = self.take_while(|c| c != '\n');
        let end = [" #", "\t#"]
            .iter()
            .filter_map(|mark| line.find(mark))
            .min();
        Ok(line[..end.unwrap_or(line.len())].trim_end().into())
    }

    /// An array or object, which may span lines and hold comments.
    fn json(&mut self) -> Result<Text, ImportError> {
        let start = self.place.clone();
        let mut json = String::new();
        let mut depth = 0;
        let mut in_string = false;
        loop {
            let next = self
                .next()
                .ok_or_else(|| start.error("this JSON value is never closed"))?;
            if next == '#' && !in_string {
                self.take_while(|c| c != '\n');
                continue;
            }
            json.push(next);
            match next {
                '"' => in_string = !in_string,
                '\\' if in_string => json.extend(self.next()),
                _ if in_string => {}
                '[' | '{' => depth += 1,
                ']' | '}' if depth == 1 => break,
                ']' | '}' => depth -= 1,
                _ => {}
            }
        }
        serde_json::from_str::<serde_json::Value>(&json).map_err(|why| {
            start.error(format_args!(
                "a value that starts with [ or {{ must be JSON: {why}"
            ))
        })?;
        Ok(json.as_str().into())
    }

    fn quoted(&mut self) -> Result<Option<Text>, ImportError> {
        let Some(quote @ ('"' | '\'')) = self.rest.chars().next() else {
            return Ok(None);
        };
        let start = self.place.clone();
        let mut text = Text::default();
        let unclosed = || start.error("this quote is never closed");
        self.next();
        loop {
            let character = match self.next().ok_or_else(unclosed)? {
                end if end == quote => return Ok(Some(text)),
                '\\' if quote == '\'' && !self.rest.starts_with(['\'', '\\']) => '\\',
                '\\' => match self.next().ok_or_else(unclosed)? {
                    '\n' => continue,
                    letter if letter.is_ascii_alphanumeric() => {
                        let known = "rntfb0"
                            .find(letter)
                            .map(|at| char::from(b"\r\n\t\x0c\x08\0"[at]));
                        known.ok_or_else(|| {
                            self.place
                                .error("unknown escape; write a backslash as \\\\")
                        })?
                    }
                    symbol => symbol,
                },
                '#' if quote == '"' && self.eat("{") => {
                    self.embedded(&mut text)?;
                    continue;
                }
                other => other,
            };
            text.push(character.encode_utf8(&mut [0; 4]));
        }
    }

    /// Reads what follows `#{`.
    fn embedded(&mut self, text: &mut Text) -> Result<(), ImportError> {
        let end = closing_brace(self.rest).ok_or_else(|| self.place.error("#{ is never closed"))?;
        let code = self.advance(end + 1)[..end].trim();
        if let Some(found) = VARIABLE.captures(code) {
            let mut parts = found.iter().skip(1).flatten().map(|part| part.as_str());
            let name = parts.next().unwrap_or_default();
            let default = parts
                .next()
                .map(|default| format!(":-{default}"))
                .unwrap_or_default();
            text.0
                .push(Piece::Variable(format!("${{env:{name}{default}}}")));
        } else if ["hostname", "Socket.gethostname"].contains(&code) {
            text.push(&host_name(&self.place, self.files.report));
        } else {
            text.0.push(Piece::Ruby);
        }
        Ok(())
    }

    fn end_tag(&mut self) -> Result<(), ImportError> {
        self.blanks();
        if self.eat(">") {
            self.end_line()
        } else {
            Err(self.place.error("expected >"))
        }
    }

    fn end_line(&mut self) -> Result<(), ImportError> {
        let rest = self.take_while(|c| c != '\n').trim_start();
        let is_blank = rest.is_empty() || rest.starts_with('#');
        if is_blank {
            Ok(())
        } else {
            Err(self.place.error("expected the end of the line"))
        }
    }

    fn blanks(&mut self) {
        self.take_while(|c| c.is_whitespace() && c != '\n');
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.starts_with(text) && !self.advance(text.len()).is_empty()
    }

    fn next(&mut self) -> Option<char> {
        self.rest
            .chars()
            .next()
            .inspect(|next| _ = self.advance(next.len_utf8()))
    }

    fn take_while(&mut self, accept: impl Fn(char) -> bool) -> &'a str {
        self.advance(self.rest.find(|c| !accept(c)).unwrap_or(self.rest.len()))
    }

    fn advance(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.place.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }
}

/// Where the Ruby that follows an opening brace ends.
pub(super) fn closing_brace(code: &str) -> Option<usize> {
    let mut depth = 0;
    let mut quote = None;
    let mut bytes = code.bytes().enumerate();
    loop {
        match (bytes.next()?, quote) {
            ((_, b'\\'), _) => drop(bytes.next()),
            ((_, byte), Some(open)) => quote = quote.filter(|_| byte != open),
            ((_, open @ (b'"' | b'\'')), None) => quote = Some(open),
            ((_, b'{'), None) => depth += 1,
            ((at, b'}'), None) if depth == 0 => return Some(at),
            ((_, b'}'), None) => depth -= 1,
            _ => {}
        }
    }
}
