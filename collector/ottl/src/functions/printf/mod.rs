//! Go's `printf`. Arguments that do not fit the format show in the text, as they do there.

mod numbers;
mod verbs;

use super::text::append;
use crate::error::{Ran, RunError};
use crate::value::Value;

/// The greatest width or precision.
const WIDEST: usize = 10_000;

/// What stands between `%` and the verb.
#[derive(Clone, Copy, Default)]
struct Style {
    left: bool,
    plus: bool,
    space: bool,
    zeros: bool,
    alternate: bool,
    width: usize,
    precision: Option<usize>,
}

struct Printer<'a> {
    rest: &'a str,
    values: &'a [Value<'a>],
    next: usize,
    /// Once the format picks a value by number, unused ones are not reported.
    numbered: bool,
    bad_index: bool,
    out: String,
}

pub(super) fn format(format: &str, values: &[Value<'_>]) -> Ran<String> {
    let out = String::with_capacity(format.len() + 16);
    let mut printer = Printer {
        rest: format,
        values,
        next: 0,
        numbered: false,
        bad_index: false,
        out,
    };
    while let Some((text, directive)) = printer.rest.split_once('%') {
        printer.out += text;
        printer.rest = directive;
        printer.directive()?;
    }
    let Printer {
        rest,
        next,
        numbered,
        mut out,
        ..
    } = printer;
    out += rest;
    if !numbered && next < values.len() {
        for (index, value) in values[next..].iter().enumerate() {
            out += if index == 0 { "%!(EXTRA " } else { ", " };
            verbs::with_type(value, Style::default(), &mut out)?;
        }
        out.push(')');
    }
    Ok(out)
}

impl<'a> Printer<'a> {
    fn skip(&mut self, mark: char) -> bool {
        self.rest
            .strip_prefix(mark)
            .map(|after| self.rest = after)
            .is_some()
    }

    fn value(&mut self) -> Option<&'a Value<'a>> {
        self.values.get(self.next).inspect(|_| self.next += 1)
    }

    fn directive(&mut self) -> Ran {
        self.bad_index = false;
        let style = self.style()?;
        self.index();
        let Some(verb) = self.rest.chars().next() else {
            return append(&mut self.out, "%!(NOVERB)");
        };
        self.skip(verb);
        if verb == '%' {
            return append(&mut self.out, "%");
        }
        if self.bad_index {
            return append(&mut self.out, &format!("%!{verb}(BADINDEX)"));
        }
        match self.value() {
            Some(value) => verbs::write(value, verb, style, &mut self.out),
            None => append(&mut self.out, &format!("%!{verb}(MISSING)")),
        }
    }

    fn style(&mut self) -> Ran<Style> {
        let after = self.rest.trim_start_matches(['-', '+', ' ', '0', '#']);
        let flags = &self.rest[..self.rest.len() - after.len()];
        let [left, plus, space, zeros, alternate] =
            ['-', '+', ' ', '0', '#'].map(|flag| flags.contains(flag));
        self.rest = after;
        let width = self.size("%!(BADWIDTH)")?.unwrap_or(0);
        let precision = if self.skip('.') {
            self.size("%!(BADPREC)")?
        } else {
            None
        };
        if precision.is_some_and(|precision| precision < 0) {
            self.out += "%!(BADPREC)";
        }
        let left = left || width < 0;
        Ok(Style {
            left,
            plus,
            space,
            zeros: zeros && !left,
            alternate,
            width: width.unsigned_abs() as usize,
            precision: precision.and_then(|precision| precision.try_into().ok()),
        })
    }

    /// A width or a precision: digits, of which none are zero, or a star that takes it from the
    /// values.
    fn size(&mut self, complaint: &str) -> Ran<Option<i64>> {
        let indexed = self.index();
        let size = if self.skip('*') {
            let Some(Value::Int(size)) = self.value() else {
                self.out += complaint;
                return Ok(None);
            };
            *size
        } else {
            let digits = self.rest.bytes().take_while(u8::is_ascii_digit).count();
            let (digits, after) = self.rest.split_at(digits);
            self.bad_index |= indexed && (!digits.is_empty() || after.starts_with('.'));
            self.rest = after;
            if digits.is_empty() {
                0
            } else {
                digits.parse().unwrap_or(i64::MAX)
            }
        };
        if size.unsigned_abs() > WIDEST as u64 {
            return Err(RunError::new(format_args!(
                "a width or a precision may be at most {WIDEST}"
            )));
        }
        Ok(Some(size))
    }

    /// Follows a number in brackets, which picks the next value, and tells whether there was one.
    fn index(&mut self) -> bool {
        if !self.skip('[') {
            return false;
        }
        let (number, after) = self.rest.split_once(']').unwrap_or(("", self.rest));
        self.rest = after;
        self.numbered = true;
        match number.parse::<usize>() {
            Ok(number @ 1..) if number <= self.values.len() => self.next = number - 1,
            _ => self.bad_index = true,
        }
        true
    }
}

impl Style {
    /// Fills the width. Zeros go between the sign and the text.
    fn pad(self, sign: &str, text: &str, out: &mut String) -> Ran {
        let missing = self.width.saturating_sub(sign.len() + text.chars().count());
        let fill = if self.zeros { "0" } else { " " }.repeat(missing);
        let parts = match self {
            Self { left: true, .. } => [sign, text, &fill],
            Self { zeros: true, .. } => [sign, &fill, text],
            _ => [&fill, sign, text],
        };
        parts.into_iter().try_for_each(|part| append(out, part))
    }
}
