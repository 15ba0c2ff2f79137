//! The `bearertokenauth` extension.

use std::path::PathBuf;
use std::sync::Arc;

use freshet_config::{ConfigError, InvalidValue, Secret, Settings};
use freshet_runtime::{Authenticator, Extension, ExtensionFactory};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use subtle::{Choice, ConstantTimeEq};

use super::watched::{Watched, entries};
use super::{AuthExtension, Fingerprint, credentials, fingerprint, secret_header};

/// The `bearertokenauth` extension.
pub const BEARER_TOKEN_AUTH: ExtensionFactory =
    ExtensionFactory::new("bearertokenauth", &[], build).example("token: example");

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    header: Option<String>,
    scheme: Option<String>,
    token: Secret,
    tokens: Vec<Secret>,
    filename: PathBuf,
}

fn build(settings: Settings) -> Result<Box<dyn Extension>, ConfigError> {
    let Config {
        header,
        scheme,
        token,
        mut tokens,
        filename,
    } = settings.parse()?;
    let header = HeaderName::try_from(header.as_deref().unwrap_or("authorization"))
        .map_err(|_| settings.error("header", "it is not the name of a header"))?;
    let scheme = scheme.as_deref().unwrap_or("Bearer").trim().to_owned();
    secret_header(&scheme, "").map_err(|why| settings.error("scheme", why))?;
    let key = if tokens.is_empty() { "token" } else { "tokens" };
    if !token.expose().is_empty() {
        if !tokens.is_empty() {
            return Err(settings.error("tokens", "give token or tokens, and not both"));
        }
        tokens.push(token);
    }
    match (tokens.is_empty(), filename.as_os_str().is_empty()) {
        (true, true) => return Err(settings.error("", "it needs token, tokens or filename")),
        (false, false) => tracing::warn!("bearertokenauth: filename is set, so {key} is not used"),
        _ => {}
    }
    let given = tokens
        .iter()
        .map(|token| Token::new(&scheme, token.expose().trim()));
    let given = given
        .collect::<Result<_, _>>()
        .map_err(|why| settings.error(key, why))?;
    let tokens = Watched::new(given, filename, {
        let scheme = scheme.clone();
        move |text| parse_file(&scheme, text)
    });
    let bearer = Arc::new(Bearer {
        header,
        scheme,
        tokens: tokens.clone(),
    });
    Ok(Box::new(AuthExtension::new(
        Some(bearer.clone()),
        Some(bearer),
        vec![tokens],
    )))
}

struct Token {
    fingerprint: Fingerprint,
    header: HeaderValue,
}

impl Token {
    fn new(scheme: &str, text: &str) -> Result<Self, InvalidValue> {
        if text.is_empty() {
            return Err("a token is empty".into());
        }
        Ok(Self {
            fingerprint: fingerprint(text.as_bytes()),
            header: secret_header(scheme, text)?,
        })
    }
}

/// A token to a line, which may end in a comment.
fn parse_file(scheme: &str, text: &str) -> Result<Vec<Token>, InvalidValue> {
    let token = |(number, line): (usize, &str)| {
        let token = line
            .split_once(" #")
            .map_or(line, |(token, _)| token.trim_end());
        Token::new(scheme, token).map_err(|why| format!("line {number}: {why}"))
    };
    entries(text)
        .map(|entry| token(entry).map_err(InvalidValue))
        .collect()
}

struct Bearer {
    header: HeaderName,
    scheme: String,
    tokens: Arc<Watched<Vec<Token>>>,
}

impl Authenticator for Bearer {
    fn admits(&self, headers: &HeaderMap) -> bool {
        credentials(headers, &self.header, &self.scheme)
            .map(fingerprint)
            .is_some_and(|shown| {
                let tokens = self.tokens.get();
                tokens
                    .iter()
                    .fold(Choice::from(0), |found, token| {
                        found | token.fingerprint.ct_eq(&shown)
                    })
                    .into()
            })
    }

    fn challenge(&self) -> &'static str {
        "Bearer"
    }

    fn header(&self) -> Result<(HeaderName, HeaderValue), InvalidValue> {
        let tokens = self.tokens.get();
        Ok((
            self.header.clone(),
            tokens
                .first()
                .ok_or("the token file holds no token")?
                .header
                .clone(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use freshet_runtime::Side;

    use super::*;

    fn admits(yaml: &str, name: &'static str, value: &str) -> bool {
        let extension = build(Settings::from_yaml("auth", yaml).unwrap()).unwrap();
        let headers =
            HeaderMap::from_iter([(HeaderName::from_static(name), value.parse().unwrap())]);
        extension
            .authenticator(Side::Server)
            .unwrap()
            .admits(&headers)
    }

    #[test]
    fn only_a_whole_token_under_its_scheme_is_admitted() {
        for value in ["Bearer one", "bearer  two"] {
            assert!(
                admits("tokens: [one, two]", "authorization", value),
                "{value}"
            );
        }
        for value in [
            "",
            "Bearer",
            "Bearer ",
            "Bearerone",
            "Bearer on",
            "Bearer ONE",
            "Basic one",
            "one",
        ] {
            assert!(
                !admits("tokens: [one, two]", "authorization", value),
                "{value}"
            );
        }
        let bare = "{header: X-Key, scheme: '', token: 0123}";
        assert!(admits(bare, "x-key", "0123"));
        assert!(!admits(bare, "x-key", "") && !admits(bare, "authorization", "0123"));
    }

    #[test]
    fn mistakes_are_named() {
        for (yaml, expected) in [
            ("token: ''", "needs token, tokens or filename"),
            ("tokens: [a, ' ']", "a token is empty"),
            ("{token: a, tokens: [b]}", "not both"),
            ("token: \"a\\nb\"", "line break"),
            ("{token: a, header: 'a b'}", "name of a header"),
        ] {
            let error = build(Settings::from_yaml("auth", yaml).unwrap())
                .err()
                .unwrap()
                .to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
