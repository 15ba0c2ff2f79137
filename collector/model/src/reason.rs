//! Errors whose type says what to do about them, and whose text says why.

/// Declares an error type that holds one message for the user. `?` turns text into it, and so
/// it does each type that is listed after `from`.
#[macro_export]
macro_rules! reason {
    ($(#[$attribute:meta])* $visibility:vis struct $name:ident $(from $($cause:ty),+)?;) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, PartialEq, Eq)]
        $visibility struct $name(pub String);

        impl ::std::fmt::Display for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl ::std::error::Error for $name {}

        impl From<String> for $name {
            fn from(message: String) -> Self {
                Self(message)
            }
        }

        impl From<&str> for $name {
            fn from(message: &str) -> Self {
                Self(message.to_owned())
            }
        }

        $($(impl From<$cause> for $name {
            fn from(cause: $cause) -> Self {
                Self(cause.to_string())
            }
        })+)?

        impl From<$name> for String {
            fn from(error: $name) -> Self {
                error.0
            }
        }
    };
}
