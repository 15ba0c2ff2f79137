//! What text compiles to: a statement, a condition or a formula.

use crate::arguments::Arguments;
use crate::compiler::Compiler;
use crate::error::{CompileError, Mistake, RunError};
use crate::expression::{Expression, Test};
use crate::functions::{Body, Editor};
use crate::redaction::Redaction;
use crate::syntax::{Kind, Node, parse};
use crate::value::Value;
use crate::{Context, Item};

/// An editor, and the condition under which it runs.
pub struct Statement {
    editor: Editor,
    arguments: Arguments,
    condition: Option<Test>,
    redaction: Option<Redaction>,
}

impl Statement {
    /// Compiles `text` to run on items of `context`.
    pub fn compile(text: &str, context: Context) -> Result<Self, CompileError> {
        let compile = || {
            let (main, condition) = parse(text)?;
            let misuse = || {
                Mistake::new(
                    "a statement begins with an editor, such as set(…)",
                    &main.span,
                )
            };
            let Kind::Call(call) = &main.kind else {
                return Err(misuse());
            };
            let (function, mut arguments) = Compiler(context).call(call, &main.span)?;
            let (Body::Editor(build), true) = (&function.body, call.keys.is_empty()) else {
                return Err(misuse());
            };
            let editor = build(&mut arguments)?;
            let condition = condition
                .map(|node| Compiler(context).test(&node))
                .transpose()?;
            let redaction = Redaction::of(call, text, Compiler(context))?;
            Ok(Self {
                editor,
                arguments,
                condition,
                redaction,
            })
        };
        compile().map_err(|mistake| mistake.in_text(text))
    }

    /// Runs the editor if the condition holds, and says whether it did.
    #[inline]
    pub fn run(&self, item: &mut Item<'_>) -> Result<bool, RunError> {
        let holds = self
            .condition
            .as_ref()
            .map_or(Ok(true), |condition| condition.holds(item))?;
        if holds {
            (self.editor)(&self.arguments, item)?;
        }
        Ok(holds)
    }

    /// Whether it hashes or masks a value.
    pub fn conceals(&self) -> bool {
        matches!(self.redaction, Some(Redaction::Conceals(_)))
    }

    /// Whether it hashes, masks or removes a value.
    pub fn redacts(&self) -> bool {
        self.redaction.is_some()
    }

    /// Whether `item` would keep a value that it [redacts](Self::redacts), if it were skipped.
    /// `item` stays as it is.
    pub fn is_needed_by(&self, item: &mut Item<'_>) -> bool {
        let edit = |item: &mut Item<'_>| (self.editor)(&self.arguments, item);
        self.redaction
            .as_ref()
            .is_some_and(|redaction| redaction.applies_to(item, edit))
    }
}

/// A test of one item.
pub struct Condition(Test);

impl Condition {
    /// Compiles `text` to test items of `context`.
    pub fn compile(text: &str, context: Context) -> Result<Self, CompileError> {
        let test = parse(text).and_then(|parsed| match parsed {
            (main, None) => Compiler(context).test(&main),
            (_, Some(node)) => Err(Mistake::new("a condition has no where clause", &node.span)),
        });
        test.map(Self).map_err(|mistake| mistake.in_text(text))
    }

    /// Whether it is true of `item`.
    #[inline]
    pub fn holds(&self, item: &Item<'_>) -> Result<bool, RunError> {
        self.0.holds(item)
    }
}

/// A value that is worked out from one item. A condition is one too, and gives a bool.
pub struct Formula(Form);

enum Form {
    Value(Expression),
    Test(Test),
}

impl Formula {
    /// Compiles `text` to read items of `context`.
    pub fn compile(text: &str, context: Context) -> Result<Self, CompileError> {
        let compiled = parse(text).and_then(|parsed| match parsed {
            (_, Some(node)) => Err(Mistake::new("a value has no where clause", &node.span)),
            (
                main @ Node {
                    kind: Kind::Comparison(..) | Kind::Not(_) | Kind::All(_) | Kind::Any(_),
                    ..
                },
                None,
            ) => Compiler(context).test(&main).map(Form::Test),
            (main, None) => Compiler(context).value(&main).map(Form::Value),
        });
        compiled.map(Self).map_err(|mistake| mistake.in_text(text))
    }

    /// Its value for `item`.
    pub fn evaluate<'v>(&'v self, item: &'v Item<'_>) -> Result<Value<'v>, RunError> {
        match &self.0 {
            Form::Value(expression) => expression.evaluate(item),
            Form::Test(test) => test.holds(item).map(Value::Bool),
        }
    }
}
