//! From text to a tree.
//!
//! Conditions and values share one grammar here, so that a bracket never needs a second look.
//! Compiling tells them apart.

mod tokens;

use std::ops::Range;

use self::tokens::{Token, tokenize};
use crate::error::{Compiled, Mistake};
use crate::operators::{Arithmetic, Comparison};
use crate::value::Value;

const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;

pub(crate) type Span = Range<usize>;

pub(crate) struct Node<'a> {
    pub span: Span,
    pub kind: Kind<'a>,
}

/// Chains of operators are lists, so that only brackets add depth.
pub(crate) enum Kind<'a> {
    Literal(Value<'static>),
    /// An enum, or a converter that is passed and not called.
    Name(&'a str),
    Path {
        fields: Vec<&'a str>,
        /// Where the last field ends in the text.
        name_end: usize,
        keys: Vec<Node<'a>>,
    },
    Call(Call<'a>),
    List(Vec<Node<'a>>),
    Map(Vec<(Node<'a>, Node<'a>)>),
    Negate(Box<Node<'a>>),
    Arithmetic(Box<Node<'a>>, Vec<(Arithmetic, Node<'a>)>),
    Comparison(Comparison, Box<[Node<'a>; 2]>),
    Not(Box<Node<'a>>),
    All(Vec<Node<'a>>),
    Any(Vec<Node<'a>>),
}

pub(crate) struct Call<'a> {
    pub name: &'a str,
    pub name_span: Span,
    pub arguments: Vec<(Option<(&'a str, Span)>, Node<'a>)>,
    pub keys: Vec<Node<'a>>,
}

impl<'a> Node<'a> {
    /// Visits this node and every one below it.
    pub fn visit(&self, visit: &mut dyn FnMut(&Self)) {
        visit(self);
        let below: Vec<&Self> = match &self.kind {
            Kind::Literal(_) | Kind::Name(_) => Vec::new(),
            Kind::Path { keys: nodes, .. }
            | Kind::List(nodes)
            | Kind::All(nodes)
            | Kind::Any(nodes) => nodes.iter().collect(),
            Kind::Call(call) => call
                .arguments
                .iter()
                .map(|(_, node)| node)
                .chain(&call.keys)
                .collect(),
            Kind::Map(entries) => entries
                .iter()
                .flat_map(|(key, value)| [key, value])
                .collect(),
            Kind::Negate(node) | Kind::Not(node) => vec![node],
            Kind::Arithmetic(first, rest) => [&**first]
                .into_iter()
                .chain(rest.iter().map(|(_, node)| node))
                .collect(),
            Kind::Comparison(_, sides) => sides.iter().collect(),
        };
        below.into_iter().for_each(|node| node.visit(visit));
    }
}

/// An expression, and the condition after `where` if there is one.
pub(crate) fn parse(text: &str) -> Compiled<(Node<'_>, Option<Node<'_>>)> {
    if text.len() > MAX_BYTES {
        return Err(Mistake::new(
            "a statement may be at most 1 MiB long",
            &(0..0),
        ));
    }
    let mut parser = Parser {
        tokens: tokenize(text)?,
        next: 0,
        depth: 0,
    };
    let main = parser.expression()?;
    let condition = if parser.eat("where") {
        Some(parser.expression()?)
    } else {
        None
    };
    match parser.peek(0) {
        Token::End => Ok((main, condition)),
        _ if parser.is(0, "=") => Err(parser.expected("== for a comparison")),
        _ => Err(parser.expected("an operator, or the end")),
    }
}

struct Parser<'a> {
    /// The last is [`Token::End`].
    tokens: Vec<(Token<'a>, Span)>,
    next: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> &Token<'a> {
        self.tokens
            .get(self.next + ahead)
            .map_or(&Token::End, |(token, _)| token)
    }

    fn span(&self) -> Span {
        self.tokens[self.next].1.clone()
    }

    fn is(&self, ahead: usize, text: &str) -> bool {
        matches!(self.peek(ahead), Token::Word(found) | Token::Symbol(found) if *found == text)
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.is(0, text);
        self.next += usize::from(found);
        found
    }

    fn eat_any<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices
            .iter()
            .find(|(text, _)| self.eat(text))
            .map(|(_, meaning)| *meaning)
    }

    fn expect(&mut self, symbol: &str) -> Compiled<()> {
        if self.eat(symbol) {
            Ok(())
        } else {
            Err(self.expected(symbol))
        }
    }

    fn expected(&self, what: &str) -> Mistake {
        let message = match self.peek(0) {
            Token::End => format!("expected {what}, but the text ends"),
            _ if self.is(0, "=>") || self.is(1, "=>") => "lambdas are unsupported".to_owned(),
            _ => format!("expected {what}"),
        };
        Mistake::new(message, &self.span())
    }

    fn node(&self, start: usize, kind: Kind<'a>) -> Node<'a> {
        Node {
            span: start..self.tokens[self.next - 1].1.end,
            kind,
        }
    }

    fn expression(&mut self) -> Compiled<Node<'a>> {
        if self.depth == MAX_DEPTH {
            return Err(Mistake::new(
                format!("brackets are nested more than {MAX_DEPTH} deep"),
                &self.span(),
            ));
        }
        self.depth += 1;
        let node = self.joined("or", Kind::Any, |parser| {
            parser.joined("and", Kind::All, Self::test)
        })?;
        self.depth -= 1;
        Ok(node)
    }

    fn joined(
        &mut self,
        word: &str,
        join: fn(Vec<Node<'a>>) -> Kind<'a>,
        part: fn(&mut Self) -> Compiled<Node<'a>>,
    ) -> Compiled<Node<'a>> {
        let first = part(self)?;
        if !self.is(0, word) {
            return Ok(first);
        }
        let start = first.span.start;
        let mut parts = vec![first];
        while self.eat(word) {
            parts.push(part(self)?);
        }
        Ok(self.node(start, join(parts)))
    }

    fn test(&mut self) -> Compiled<Node<'a>> {
        use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
        let operators = [
            ("==", Equal),
            ("!=", NotEqual),
            ("<", Less),
            ("<=", LessOrEqual),
            (">", Greater),
            (">=", GreaterOrEqual),
        ];
        let start = self.span().start;
        let negated = self.eat("not");
        let mut node = self.sum()?;
        if let Some(operator) = self.eat_any(&operators) {
            let start = node.span.start;
            let right = self.sum()?;
            node = self.node(start, Kind::Comparison(operator, Box::new([node, right])));
        }
        Ok(if negated {
            self.node(start, Kind::Not(node.into()))
        } else {
            node
        })
    }

    fn sum(&mut self) -> Compiled<Node<'a>> {
        self.chain(
            &[("+", Arithmetic::Add), ("-", Arithmetic::Subtract)],
            |parser| {
                parser.chain(
                    &[("*", Arithmetic::Multiply), ("/", Arithmetic::Divide)],
                    Self::signed,
                )
            },
        )
    }

    fn chain(
        &mut self,
        operators: &[(&str, Arithmetic)],
        part: fn(&mut Self) -> Compiled<Node<'a>>,
    ) -> Compiled<Node<'a>> {
        let first = part(self)?;
        let mut rest = Vec::new();
        while let Some(operator) = self.eat_any(operators) {
            rest.push((operator, part(self)?));
        }
        Ok(if rest.is_empty() {
            first
        } else {
            self.node(first.span.start, Kind::Arithmetic(first.into(), rest))
        })
    }

    fn signed(&mut self) -> Compiled<Node<'a>> {
        let start = self.span().start;
        let negated = self.eat_any(&[("-", true), ("+", false)]);
        let node = self.atom()?;
        Ok(if negated == Some(true) {
            self.node(start, Kind::Negate(node.into()))
        } else {
            node
        })
    }

    fn atom(&mut self) -> Compiled<Node<'a>> {
        let (token, span) = self.tokens[self.next].clone();
        let starts_value = match token {
            Token::Word(word) => !matches!(word, "and" | "or" | "not" | "where"),
            Token::Symbol(symbol) => matches!(symbol, "(" | "[" | "{"),
            _ => matches!(token, Token::Literal(_)),
        };
        if !starts_value {
            return Err(self.expected("a value"));
        }
        self.next += 1;
        let kind = match token {
            Token::Literal(value) => Kind::Literal(value),
            Token::Word(name) if self.eat("(") => {
                let arguments = self.separated(")", Self::argument)?;
                Kind::Call(Call {
                    name,
                    name_span: span.clone(),
                    arguments,
                    keys: self.keys()?,
                })
            }
            Token::Word(name) if name.starts_with(|first: char| first.is_ascii_uppercase()) => {
                Kind::Name(name)
            }
            Token::Word(first) => self.path(first)?,
            Token::Symbol("[") => Kind::List(self.separated("]", Self::expression)?),
            Token::Symbol("{") => self.map()?,
            _ => {
                let inner = self.expression()?;
                return self.expect(")").map(|()| inner);
            }
        };
        Ok(self.node(span.start, kind))
    }

    fn separated<T>(
        &mut self,
        close: &str,
        item: fn(&mut Self) -> Compiled<T>,
    ) -> Compiled<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("a comma or {close}")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn argument(&mut self) -> Compiled<(Option<(&'a str, Span)>, Node<'a>)> {
        let mut name = None;
        if let (&Token::Word(word), true) = (self.peek(0), self.is(1, "=")) {
            name = Some((word, self.span()));
            self.next += 2;
        }
        Ok((name, self.expression()?))
    }

    fn path(&mut self, first: &'a str) -> Compiled<Kind<'a>> {
        let mut fields = vec![first];
        while self.eat(".") {
            let &Token::Word(field) = self.peek(0) else {
                return Err(self.expected("a field's name"));
            };
            fields.push(field);
            self.next += 1;
        }
        Ok(Kind::Path {
            fields,
            name_end: self.tokens[self.next - 1].1.end,
            keys: self.keys()?,
        })
    }

    fn keys(&mut self) -> Compiled<Vec<Node<'a>>> {
        let mut keys = Vec::new();
        while self.eat("[") {
            if keys.len() == MAX_DEPTH {
                return Err(Mistake::new(
                    format!("a path may have at most {MAX_DEPTH} keys"),
                    &self.span(),
                ));
            }
            keys.push(self.expression()?);
            self.expect("]")?;
        }
        Ok(keys)
    }

    fn map(&mut self) -> Compiled<Kind<'a>> {
        let mut entries = Vec::new();
        while !self.eat("}") {
            let key = self.expression()?;
            self.expect(":")?;
            entries.push((key, self.expression()?));
            self.eat(",");
        }
        Ok(Kind::Map(entries))
    }
}
