//! Compiling one group, with each mistake at its place in the config.

use freshet_config::{ConfigError, Settings};
use freshet_ottl::{CompileError, Context, infer_context, require_prefixes};

use super::groups::{Group, Source, context_of};
use super::{ErrorMode, Guarded};

type Compile<T> = fn(&str, Context) -> Result<T, CompileError>;

pub(super) struct Loader<'a> {
    pub settings: &'a Settings,
    pub group: &'a Group,
    /// The processor's own.
    pub error_mode: Option<ErrorMode>,
}

impl Loader<'_> {
    /// The group's, or else the processor's.
    pub fn stated_error_mode(&self) -> Option<ErrorMode> {
        self.group.error_mode.or(self.error_mode)
    }

    /// The group's stated context, or else the innermost that any of `sources` needs. `blamed` is
    /// at fault if none says.
    pub fn context<T>(
        &self,
        sources: &[&Source],
        blamed: &Source,
        compile: Compile<T>,
    ) -> Result<Context, ConfigError> {
        if let Some(stated) = self.group.context {
            return Ok(stated);
        }
        let mut innermost = None;
        for Source { key, text } in sources {
            let needed =
                infer_context(text).map_err(|error| self.settings.error(key, error.to_string()))?;
            let needed = needed
                .map(|context| context_of(self.group.signal, context))
                .transpose();
            innermost = innermost.max(needed.map_err(|why| self.settings.error(key, why))?);
        }
        let innermost = innermost.ok_or_else(|| self.no_context(blamed, compile))?;
        for Source { key, text } in sources {
            require_prefixes(text).map_err(|error| self.settings.error(key, error.to_string()))?;
        }
        Ok(innermost)
    }

    /// The error for a source that names no context. A misspelt prefix looks like that too, and is
    /// pointed out.
    fn no_context<T>(&self, source: &Source, compile: Compile<T>) -> ConfigError {
        let likely = [Context::Log, Context::Span]
            .into_iter()
            .find(|context| context.occurs_in(self.group.signal));
        let likely = likely.unwrap_or(Context::DataPoint);
        let advice = format!(
            "cannot infer the context; give each path its prefix, as in {likely}.attributes, or \
             use a group with `context`"
        );
        let why = compile(&source.text, likely).map_or_else(|error| error.to_string(), |_| advice);
        self.settings.error(&source.key, why)
    }

    pub fn compile<'s, T>(
        &self,
        sources: impl IntoIterator<Item = &'s Source>,
        context: Context,
        compile: Compile<T>,
    ) -> Result<Vec<Guarded<T>>, ConfigError> {
        let mode = self.stated_error_mode().unwrap_or_default();
        let guarded = |Source { key, text }: &Source| match compile(text, context) {
            Ok(code) => Ok(Guarded::new(code, mode, self.settings, key)),
            Err(error) => Err(self.settings.error(key, error.to_string())),
        };
        sources.into_iter().map(guarded).collect()
    }
}
