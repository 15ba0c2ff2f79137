//! From a tree to something that runs: resolving paths, functions and enums in a context.

use crate::Context;
use crate::arguments::Arguments;
use crate::error::{Compiled, Mistake};
use crate::expression::{Expression, Test};
use crate::fields::{CACHE, FIELDS, Field, enums};
use crate::functions::{self, Body, Function, UNSUPPORTED};
use crate::maps::IndexedMap;
use crate::operators::negate;
use crate::path::Path;
use crate::syntax::{Call, Kind, Node, Span};
use crate::value::Value;

fn function(name: &str, span: &Span) -> Compiled<&'static Function> {
    functions::find(name).ok_or_else(|| match name {
        _ if UNSUPPORTED.contains(&name) => Mistake::new(
            format!("the function {name} is unsupported in Freshet"),
            span,
        ),
        "Base64Decode" => Mistake::new(
            "Base64Decode is unsupported; write Decode(value, \"base64\")",
            span,
        ),
        _ => Mistake::unknown("function", name, functions::all().map(Function::name), span),
    })
}

#[derive(Clone, Copy)]
pub(crate) struct Compiler(pub Context);

impl Compiler {
    pub fn test(self, node: &Node<'_>) -> Compiled<Test> {
        let each = |nodes: &[Node<'_>]| {
            nodes
                .iter()
                .map(|node| self.test(node))
                .collect::<Compiled<_>>()
        };
        Ok(match &node.kind {
            Kind::Literal(Value::Bool(_)) | Kind::Call(_) => Test::Flag(self.value(node)?),
            Kind::Comparison(operator, sides) => {
                Test::Comparison(*operator, self.value(&sides[0])?, self.value(&sides[1])?)
            }
            Kind::Not(inner) => Test::Not(self.test(inner)?.into()),
            Kind::All(nodes) => Test::All(each(nodes)?),
            Kind::Any(nodes) => Test::Any(each(nodes)?),
            _ => {
                return Err(Mistake::new(
                    "expected a condition; compare this value, as in == true or != nil",
                    &node.span,
                ));
            }
        })
    }

    fn values(self, nodes: &[Node<'_>]) -> Compiled<Vec<Expression>> {
        nodes.iter().map(|node| self.value(node)).collect()
    }

    pub fn value(self, node: &Node<'_>) -> Compiled<Expression> {
        let span = &node.span;
        Ok(match &node.kind {
            Kind::Literal(value) => Expression::Constant(value.clone()),
            Kind::Name(name) => {
                let enums = enums();
                let unknown = || {
                    Mistake::unknown(
                        "enum",
                        name,
                        enums.iter().map(|(name, ..)| name.as_str()),
                        span,
                    )
                };
                Expression::Constant(
                    enums
                        .iter()
                        .find(|(known, ..)| known == name)
                        .ok_or_else(unknown)?
                        .1
                        .into(),
                )
            }
            Kind::Path {
                fields,
                name_end,
                keys,
            } => {
                let name_span = span.start..*name_end;
                let field = self.field(fields, !keys.is_empty(), &name_span)?;
                if let Some(key) = keys.first().filter(|_| !field.takes_keys()) {
                    return Err(Mistake::new(
                        format!("{} cannot be indexed", field.name),
                        &key.span,
                    ));
                }
                Expression::Path(Path {
                    field,
                    keys: self.values(keys)?,
                })
            }
            Kind::Call(call) => {
                let (function, arguments) = self.call(call, span)?;
                let converter = match function.body {
                    Body::Plain(converter) => Box::new(converter),
                    Body::Converter(build) => build(&arguments)?,
                    Body::Editor(_) => {
                        return Err(Mistake::new(
                            "an editor has no value, and cannot be used here",
                            &call.name_span,
                        ));
                    }
                };
                Expression::Call {
                    name: function.name(),
                    converter,
                    arguments,
                    keys: self.values(&call.keys)?,
                }
            }
            Kind::List(items) => {
                let items = self.values(items)?;
                let constants = items
                    .iter()
                    .map(|item| constant(item)?.into_any().ok())
                    .collect::<Option<Vec<_>>>();
                constants.map_or(Expression::List(items), |list| {
                    Expression::Constant(Value::List(list.into()))
                })
            }
            Kind::Map(pairs) => {
                let pairs = pairs
                    .iter()
                    .map(|(key, value)| Ok((self.value(key)?, self.value(value)?)));
                let pairs: Vec<_> = pairs.collect::<Compiled<_>>()?;
                constant_map(&pairs).map_or(Expression::Map(pairs), Expression::Constant)
            }
            Kind::Negate(inner) => match self.value(inner)? {
                Expression::Constant(value) => Expression::Constant(
                    negate(&value).map_err(|error| Mistake::new(error.to_string(), span))?,
                ),
                inner => Expression::Negate(inner.into()),
            },
            Kind::Arithmetic(first, rest) => {
                let operand = |node: &Node<'_>| match node.kind {
                    Kind::Literal(Value::Str(_)) => Err(Mistake::new(
                        "strings have no arithmetic; use Concat",
                        &node.span,
                    )),
                    _ => self.value(node),
                };
                let first = operand(first)?.into();
                let rest = rest
                    .iter()
                    .map(|(operator, node)| Ok((*operator, operand(node)?)));
                Expression::Arithmetic(first, rest.collect::<Compiled<_>>()?)
            }
            _ => {
                return Err(Mistake::new(
                    "a condition cannot be used as a value; put it after where",
                    span,
                ));
            }
        })
    }

    fn field(self, fields: &[&str], has_keys: bool, span: &Span) -> Compiled<&'static Field> {
        let prefix = Context::prefix_of(fields);
        let context = prefix.unwrap_or(self.0);
        let name = fields[usize::from(prefix.is_some())..].join(".");
        if !self.0.sees(context) || (name == "cache" && context != self.0) {
            return Err(Mistake::new(
                format!(
                    "{context}.{name} cannot be reached from the {} context",
                    self.0
                ),
                span,
            ));
        }
        let named = |name: &str| {
            FIELDS
                .iter()
                .find(|field| field.context == context && field.name == name)
        };
        let keyed = named(&format!("{name}[]")).filter(|_| has_keys);
        keyed
            .or(named(&name))
            .or((name == "cache").then_some(&CACHE))
            .ok_or_else(|| {
                let visible = FIELDS
                    .iter()
                    .filter(|field| self.0.sees(field.context) && !field.name.ends_with(']'));
                let visible = visible
                    .map(|field| (field.context, field.name))
                    .chain([(self.0, CACHE.name)]);
                let spellings = |(context, name): (Context, &str)| {
                    std::iter::once(format!("{context}.{name}"))
                        .chain((context == self.0).then(|| name.to_owned()))
                };
                let known: Vec<_> = visible.flat_map(spellings).collect();
                Mistake::unknown(
                    "path",
                    &fields.join("."),
                    known.iter().map(String::as_str),
                    span,
                )
            })
    }

    pub fn call(self, call: &Call<'_>, span: &Span) -> Compiled<(&'static Function, Arguments)> {
        let called = function(call.name, &call.name_span)?;
        if let Some(context) = called
            .contexts
            .first()
            .filter(|_| !called.contexts.contains(&self.0))
        {
            return Err(Mistake::new(
                format!("{} needs the {context} context, not {}", call.name, self.0),
                &call.name_span,
            ));
        }
        let parameters = called.parameters();
        let misuse = |problem: &str, span: &Span| {
            Mistake::new(
                format!("{problem}; the function is {}", called.signature),
                span,
            )
        };
        let mut slots: Vec<_> = parameters.iter().map(|_| (None, span.clone())).collect();
        let mut by_name = false;
        for (position, (name, node)) in call.arguments.iter().enumerate() {
            // Upstream's documents write these names in snake case and in camel case.
            let plain = |name: &str| name.replace('_', "").to_ascii_lowercase();
            by_name |= name.is_some();
            let index = match name {
                Some((name, span)) => parameters
                    .iter()
                    .position(|(known, _)| plain(known) == plain(name))
                    .ok_or_else(|| {
                        Mistake::unknown(
                            "parameter",
                            name,
                            parameters.iter().map(|(known, _)| *known),
                            span,
                        )
                    })?,
                None if by_name => {
                    return Err(misuse(
                        "an argument without a name follows one with a name",
                        &node.span,
                    ));
                }
                None if position < parameters.len() => position,
                None => return Err(misuse("too many arguments", &node.span)),
            };
            if slots[index].0.is_some() {
                return Err(misuse("this argument is given twice", &node.span));
            }
            let expression = if parameters[index].0 == "function" {
                passed_converter(node)
            } else {
                self.value(node)
            };
            slots[index] = (Some(expression?), node.span.clone());
        }
        match parameters
            .iter()
            .zip(&slots)
            .find(|((_, optional), (given, _))| !optional && given.is_none())
        {
            Some(((name, _), _)) => Err(misuse(&format!("the argument {name} is missing"), span)),
            None => Ok((called, Arguments(slots))),
        }
    }
}

fn passed_converter(node: &Node<'_>) -> Compiled<Expression> {
    let unfit = || {
        Mistake::new(
            "expected the name of a converter of one string, such as SHA256",
            &node.span,
        )
    };
    let Kind::Name(name) = node.kind else {
        return Err(unfit());
    };
    let function = function(name, &node.span)?;
    match (
        &function.body,
        function
            .parameters()
            .iter()
            .filter(|(_, optional)| !optional)
            .count(),
    ) {
        (Body::Plain(converter), 1) => Ok(Expression::Function(*converter)),
        _ => Err(unfit()),
    }
}

fn constant(expression: &Expression) -> Option<Value<'_>> {
    if let Expression::Constant(value) = expression {
        Some(value.borrowed())
    } else {
        None
    }
}

fn constant_map(pairs: &[(Expression, Expression)]) -> Option<Value<'static>> {
    let mut map = IndexedMap::default();
    for (key, value) in pairs {
        map.put(
            constant(key)?.as_key().ok()?.to_owned(),
            Some(constant(value)?.into_any().ok()?),
        );
    }
    Some(map.into_value())
}
