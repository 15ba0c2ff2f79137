//! The `basicauth` extension.

use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use freshet_config::{ConfigError, InvalidValue, Secret, Settings};
use freshet_runtime::{Authenticator, Extension, ExtensionFactory};
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;

use super::htpasswd::Users;
use super::watched::Watched;
use super::{AuthExtension, credentials, secret_header};

/// The `basicauth` extension.
pub const BASIC_AUTH: ExtensionFactory = ExtensionFactory::new("basicauth", &[], build)
    .example("client_auth: {username: agent, password: example}");

const SCHEME: &str = "Basic";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    htpasswd: Option<Htpasswd>,
    client_auth: Option<ClientAuth>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Htpasswd {
    file: PathBuf,
    inline: Secret,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ClientAuth {
    username: String,
    username_file: PathBuf,
    password: Secret,
    password_file: PathBuf,
}

fn build(settings: Settings) -> Result<Box<dyn Extension>, ConfigError> {
    let extension = match settings.parse()? {
        Config {
            htpasswd: Some(htpasswd),
            client_auth: None,
        } => server(htpasswd).map_err(|why| settings.error("htpasswd", why)),
        Config {
            htpasswd: None,
            client_auth: Some(login),
        } => client(login).map_err(|why| settings.error("client_auth", why)),
        _ => Err(settings.error(
            "",
            "it needs either htpasswd, for receivers, or client_auth, for exporters",
        )),
    };
    Ok(Box::new(extension?))
}

fn server(Htpasswd { file, inline }: Htpasswd) -> Result<AuthExtension, InvalidValue> {
    let given = Users::parse(&[inline.expose()]).map_err(|why| format!("inline: {why}"))?;
    if given.is_empty() && file.as_os_str().is_empty() {
        return Err("it needs file or inline".into());
    }
    let users = Watched::new(given, file, move |text| {
        Users::parse(&[text, inline.expose()])
    });
    let server = Arc::new(Basic::Server(users.clone()));
    Ok(AuthExtension::new(Some(server), None, vec![users]))
}

fn client(login: ClientAuth) -> Result<AuthExtension, InvalidValue> {
    if login.username.is_empty() && login.username_file.as_os_str().is_empty() {
        return Err("it needs username or username_file".into());
    }
    let line = |text: &str| text.trim_end_matches(['\r', '\n']).to_owned();
    let user = Watched::new(
        user_name(login.username)?,
        login.username_file,
        move |text| user_name(line(text)),
    );
    let password = Watched::new(
        login.password.expose().to_owned(),
        login.password_file,
        move |text| Ok(line(text)),
    );
    let client = Arc::new(Basic::Client {
        user: user.clone(),
        password: password.clone(),
    });
    Ok(AuthExtension::new(None, Some(client), vec![user, password]))
}

fn user_name(name: String) -> Result<String, InvalidValue> {
    if name.contains(':') {
        Err("a user's name cannot hold a colon".into())
    } else {
        Ok(name)
    }
}

enum Basic {
    Server(Arc<Watched<Users>>),
    Client {
        user: Arc<Watched<String>>,
        password: Arc<Watched<String>>,
    },
}

impl Authenticator for Basic {
    fn admits(&self, headers: &HeaderMap) -> bool {
        let Self::Server(users) = self else {
            return false;
        };
        let login = credentials(headers, &AUTHORIZATION, SCHEME)
            .and_then(|text| BASE64_STANDARD.decode(text).ok());
        login.is_some_and(|login| users.get().admit(&login))
    }

    fn challenge(&self) -> &'static str {
        "Basic realm=\"freshet\""
    }

    fn header(&self) -> Result<(HeaderName, HeaderValue), InvalidValue> {
        let Self::Client { user, password } = self else {
            return Err("basicauth has no client_auth".into());
        };
        let login = BASE64_STANDARD.encode(format!("{}:{}", user.get(), password.get()));
        Ok((AUTHORIZATION, secret_header(SCHEME, &login)?))
    }
}
