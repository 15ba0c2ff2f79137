//! What lies behind the front.

use std::env;
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

use super::stand_in::StandIn;
use super::{ADMIN, BASE, Call, call};
use crate::support::http::client;
use crate::support::unique_name;

pub enum Upstream {
    StandIn(Mutex<StandIn>),
    Real(Box<Real>),
}

impl Upstream {
    pub fn new() -> Self {
        let Ok(url) = env::var("FRESHET_TEST_GRIDDB") else {
            return Self::StandIn(Mutex::default());
        };
        let url = Url::parse(&url).unwrap();
        let suffix = format!("_{}", unique_name());
        Self::Real(Box::new(Real {
            url,
            suffix,
            created: Mutex::default(),
        }))
    }

    /// The status and the body of the answer.
    pub fn ask(&self, call: &Call) -> (u16, String) {
        match self {
            Self::StandIn(stand_in) => stand_in.lock().unwrap().answer(call),
            Self::Real(real) => real.ask(call).unwrap(),
        }
    }

    pub fn drop_containers(&self) {
        if let Self::Real(real) = self {
            let names = json!(*real.created.lock().unwrap());
            let _ = real.ask(&call("DELETE", "/containers", names));
        }
    }
}

/// A share of a real database: the containers whose names end in `suffix`.
pub struct Real {
    url: Url,
    /// Not a prefix, which would hide the rules about how a name begins.
    suffix: String,
    created: Mutex<Vec<String>>,
}

impl Real {
    fn ask(&self, call: &Call) -> Result<(u16, String), ureq::Error> {
        let origin = self.url.origin().ascii_serialization();
        let mut request = ureq::http::Request::builder()
            .method(call.method.as_str())
            .uri(format!("{origin}{}", self.target(&call.target)))
            .header("content-type", &call.content_type);
        if !call.authorization.is_empty() {
            request = request.header("authorization", self.authorization(&call.authorization));
        }
        let mut answer = match self.body(call) {
            body if body.is_empty() => client().run(request.body(())?)?,
            body => client().run(request.body(body)?)?,
        };
        let body = answer.body_mut().with_config().read_to_string()?;
        Ok((answer.status().as_u16(), body.replace(&self.suffix, "")))
    }

    fn target(&self, target: &str) -> String {
        let Some(path) = target.strip_prefix(BASE) else {
            return target.to_owned();
        };
        let base = self.url.path().trim_end_matches('/');
        match path
            .strip_prefix("/containers/")
            .and_then(|rest| rest.rsplit_once('/'))
        {
            Some((name, action)) => format!("{base}/containers/{name}{}/{action}", self.suffix),
            None => format!("{base}{path}"),
        }
    }

    fn authorization(&self, given: &str) -> String {
        let login = format!(
            "{}:{}",
            self.url.username(),
            self.url.password().unwrap_or_default()
        );
        let login = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&login)));
        if given == ADMIN {
            format!("Basic {login}")
        } else {
            given.to_owned()
        }
    }

    fn body(&self, call: &Call) -> String {
        let (pointer, creates) = match (call.method.as_str(), call.target.strip_prefix(BASE)) {
            ("POST", Some("/containers")) => ("/container_name", true),
            ("POST", Some("/tql")) => ("/0/name", false),
            _ => return call.body.clone(),
        };
        let mut body = call.json();
        if let Some(Value::String(name)) = body.pointer_mut(pointer).filter(|name| *name != "") {
            name.push_str(&self.suffix);
            if creates && super::stand_in::is_name(name) {
                self.created.lock().unwrap().push(name.clone());
            }
        }
        body.to_string()
    }
}
