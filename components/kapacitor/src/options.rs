//! The properties that a TICKscript gives a UDF.

use std::collections::BTreeMap;
use std::time::Duration;

use freshet_window::HandlerError;

use crate::messages::{Argument, Call};

/// The type of a property's argument. Kapacitor checks it when a task is defined, and takes no `2`
/// for a `2.0`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueType {
    /// `TRUE`, read as `bool`.
    Bool = 0,
    /// `2`, read as `i64`.
    Int = 1,
    /// `2.0`, read as `f64`.
    Double = 2,
    /// `'text'`, read as `String`.
    String = 3,
    /// `10s`, read as `Duration`. A negative one is refused.
    Duration = 4,
}

/// The properties of one node, in the script's order. Each is one that the UDF declared, with the
/// declared types.
#[derive(Debug)]
pub struct Options(Vec<Property>);

/// One `.property(arguments)` of a script.
#[derive(Debug)]
pub struct Property {
    name: String,
    arguments: Vec<Argument>,
}

/// What an argument can be read as; see [`ValueType`].
pub trait FromArgument: Sized {
    #[doc(hidden)]
    fn from_argument(argument: &Argument) -> Option<Self>;
}

macro_rules! from_argument {
    ($($type:ty: $variant:ident($value:ident) => $read:expr;)*) => {$(
        impl FromArgument for $type {
            fn from_argument(argument: &Argument) -> Option<Self> {
                if let Argument::$variant($value) = argument { $read } else { None }
            }
        }
    )*};
}

from_argument! {
    bool: Bool(value) => Some(*value);
    i64: Int(value) => Some(*value);
    f64: Double(value) => Some(*value);
    String: String(value) => Some(value.clone());
    Duration: Duration(nanos) => u64::try_from(*nanos).ok().map(Duration::from_nanos);
}

impl Options {
    pub(crate) fn check(
        calls: Vec<Call>,
        declared: &BTreeMap<String, Vec<ValueType>>,
    ) -> Result<Self, HandlerError> {
        let check = |Call { name, values }| {
            let Some(types) = declared.get(&name) else {
                let known = Vec::from_iter(declared.keys().map(String::as_str)).join(", ");
                return Err(HandlerError::new(format!(
                    "there is no property .{name}(); there are: {known}"
                )));
            };
            let arguments = Vec::from_iter(values.into_iter().filter_map(|value| value.argument));
            if !arguments.iter().map(type_of).eq(types.iter().copied()) {
                return Err(HandlerError::new(format!(
                    ".{name}() takes the arguments {types:?}"
                )));
            }
            if arguments
                .iter()
                .any(|argument| matches!(argument, Argument::Duration(..0)))
            {
                return Err(HandlerError::new(format!(".{name}() must not be negative")));
            }
            Ok(Property { name, arguments })
        };
        calls
            .into_iter()
            .map(check)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// The argument of a property that may be given once.
    pub fn get<T: FromArgument>(&self, name: &str) -> Result<Option<T>, HandlerError> {
        match self.all(name)? {
            values if values.len() > 1 => Err(HandlerError::new(format!(
                ".{name}() may be given only once"
            ))),
            mut values => Ok(values.pop()),
        }
    }

    /// The argument of a property that must be given once.
    pub fn required<T: FromArgument>(&self, name: &str) -> Result<T, HandlerError> {
        self.get(name)?
            .ok_or_else(|| HandlerError::new(format!(".{name}() is required")))
    }

    /// The argument of each use of a property that may be repeated.
    pub fn all<T: FromArgument>(&self, name: &str) -> Result<Vec<T>, HandlerError> {
        self.iter()
            .filter(|property| property.name == name)
            .map(|property| property.argument(0))
            .collect()
    }

    /// Whether a property is given.
    pub fn has(&self, name: &str) -> bool {
        self.iter().any(|property| property.name == name)
    }

    /// Every property, for when order matters or one has several arguments.
    pub fn iter(&self) -> impl Iterator<Item = &Property> {
        self.0.iter()
    }
}

impl Property {
    /// Its name, without the dot.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The argument at `index`, counted from 0.
    pub fn argument<T: FromArgument>(&self, index: usize) -> Result<T, HandlerError> {
        self.arguments
            .get(index)
            .and_then(T::from_argument)
            .ok_or_else(|| {
                let wanted = std::any::type_name::<T>();
                HandlerError::new(format!(
                    ".{}() has no argument {index} of type {wanted}",
                    self.name
                ))
            })
    }
}

fn type_of(argument: &Argument) -> ValueType {
    match argument {
        Argument::Bool(_) => ValueType::Bool,
        Argument::Int(_) => ValueType::Int,
        Argument::Double(_) => ValueType::Double,
        Argument::String(_) => ValueType::String,
        Argument::Duration(_) => ValueType::Duration,
    }
}
