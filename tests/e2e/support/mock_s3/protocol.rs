//! The wire format of the S3 and STS operations that readers and writers of archives use.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Bound;

use flate2::read::GzDecoder;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{ANOTHERS, ASSUMED_ACCESS_KEY, BUCKET, Call, Fault, Object, Op, Store};
use crate::support::http::{Request, Response, parse_form};

const MARK: &str = "x-amz-meta-freshet-upload";
const PAGE_LIMIT: usize = 1000;
const ENTITIES: [(&str, &str); 5] = [
    ("&", "&amp;"),
    ("<", "&lt;"),
    (">", "&gt;"),
    ("\"", "&quot;"),
    ("'", "&apos;"),
];

pub fn etag(bytes: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    format!("\"{:032x}\"", hasher.finish())
}

pub fn answer(store: &Store, request: &Request) -> Option<Response> {
    let exchange = Exchange { store, request };
    let path = request.path.strip_prefix('/')?;
    let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
    match (request.method.as_str(), bucket, key) {
        ("POST", "", "") => {
            let role = parse_form(&request.body).remove("RoleArn")?;
            exchange.subject_to_faults(Op::AssumeRole, &role, assumed_role)
        }
        (_, bucket, _) if bucket != BUCKET => Some(error(404, "NoSuchBucket")),
        ("HEAD", _, "") => Some(Response::new(200, "")),
        ("GET", _, "") => {
            exchange.subject_to_faults(Op::List, exchange.query("prefix"), || exchange.list())
        }
        ("POST", _, "") if request.query.contains_key("delete") => exchange.delete_many(),
        ("HEAD", _, key) => exchange.subject_to_faults(Op::Head, key, || exchange.get(key)),
        ("GET", _, key) => exchange.subject_to_faults(Op::Get, key, || exchange.get(key)),
        ("PUT", _, key) => exchange.subject_to_faults(Op::Put, key, || exchange.put(key)),
        ("DELETE", _, key) => exchange.subject_to_faults(Op::Delete, key, || {
            exchange.delete(key, exchange.header("if-match"))
        }),
        _ => Some(error(501, "NotImplemented")),
    }
}

struct Exchange<'a> {
    store: &'a Store,
    request: &'a Request,
}

impl Exchange<'_> {
    fn query(&self, name: &str) -> &str {
        self.request.query.get(name).map_or("", String::as_str)
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.request.headers.get(name).map(String::as_str)
    }

    fn subject_to_faults(
        &self,
        op: Op,
        target: &str,
        work: impl FnOnce() -> Response,
    ) -> Option<Response> {
        let signer = self
            .header("authorization")
            .and_then(|value| between(value, "Credential=", "/"));
        let signer = signer.unwrap_or_default().to_owned();
        let headers = self.request.headers.clone();
        let call = Call {
            op,
            target: target.to_owned(),
            signer,
            headers,
        };
        match self.store.admit(call) {
            None | Some(Fault::Stall) => Some(work()),
            Some(Fault::Error(status, code)) if op == Op::AssumeRole => Some(Response::new(
                status,
                element("ErrorResponse", &error_element(code)),
            )),
            Some(Fault::Error(status, code)) => Some(error(status, code)),
            Some(Fault::ErrorWithHeader(status, code, (name, value))) => Some(Response {
                headers: vec![(name, value.to_owned())],
                ..error(status, code)
            }),
            Some(Fault::Expand) => Some(self.expanded(work())),
            Some(Fault::Truncate) => Some(Response {
                truncated: true,
                ..work()
            }),
            Some(Fault::HangUp) => None,
            Some(Fault::LoseAnswer) => {
                work();
                None
            }
            Some(Fault::Taken) => {
                self.store
                    .lock()
                    .objects
                    .insert(target.to_owned(), stored(ANOTHERS));
                Some(work())
            }
        }
    }

    fn expanded(&self, mut response: Response) -> Response {
        if self
            .header("authorization")
            .is_some_and(|signature| signature.contains("accept-encoding"))
        {
            return error(403, "SignatureDoesNotMatch");
        }
        if self.header("accept-encoding") != Some("gzip") {
            response
                .headers
                .retain(|(name, _)| *name != "content-encoding");
            response.body = std::io::read_to_string(GzDecoder::new(&*response.body))
                .unwrap()
                .into();
        }
        response
    }

    /// `ListObjectsV2`. A continuation token is the last key that the page before covered.
    fn list(&self) -> Response {
        if self.store.lock().is_directory_bucket {
            return self.list_in_no_order();
        }
        let prefix = self.query("prefix");
        let delimiter = self.query("delimiter");
        let limit = self
            .query("max-keys")
            .parse()
            .map_or(PAGE_LIMIT, |asked: usize| asked.min(PAGE_LIMIT));
        let after = self
            .query("continuation-token")
            .max(self.query("start-after"));
        let start = if after < prefix {
            Bound::Included(prefix)
        } else {
            Bound::Excluded(after)
        };
        let encode = |name: &str| match self.query("encoding-type") {
            "url" => utf8_percent_encode(name, NON_ALPHANUMERIC).to_string(),
            _ => escape(name),
        };

        let state = self.store.lock();
        let objects = state.objects.range::<str, _>((start, Bound::Unbounded));
        let mut xml = String::new();
        let mut entries = 0;
        let mut truncated = false;
        let mut last_key = "";
        let mut last_folder = None;
        for (key, (object, etag)) in objects.take_while(|(key, _)| key.starts_with(prefix)) {
            let folder = (key[prefix.len()..]
                .find(delimiter)
                .filter(|_| !delimiter.is_empty()))
            .map(|at| &key[..prefix.len() + at + delimiter.len()]);
            if folder.is_none() || folder != last_folder {
                if entries == limit {
                    truncated = true;
                    break;
                }
                entries += 1;
                xml += &match folder {
                    Some(folder) => element("CommonPrefixes", &element("Prefix", &encode(folder))),
                    None => format!(
                        "<Contents><Key>{}</Key><ETag>{}</ETag><Size>{}</Size><StorageClass>{}</StorageClass>\
                         <LastModified>2024-03-01T00:00:00.000Z</LastModified></Contents>",
                        encode(key),
                        escape(etag),
                        object.bytes.len(),
                        object.storage_class.unwrap_or("STANDARD"),
                    ),
                };
            }
            last_key = key;
            last_folder = folder;
        }
        xml += &format!("<KeyCount>{entries}</KeyCount><IsTruncated>{truncated}</IsTruncated>");
        if truncated {
            xml += &element("NextContinuationToken", &escape(last_key));
        }
        if self.query("encoding-type") == "url" {
            xml += &element("EncodingType", "url");
        }
        Response::new(200, element("ListBucketResult", &xml))
    }

    /// Entries come in the order of their hashes, and a continuation token is the last hash of the
    /// page before.
    fn list_in_no_order(&self) -> Response {
        let prefix = self.query("prefix");
        if !self.query("start-after").is_empty() || !(prefix.is_empty() || prefix.ends_with('/')) {
            return error(400, "InvalidRequest");
        }
        let mut entries = BTreeMap::new();
        let state = self.store.lock();
        for (key, (object, version)) in state
            .objects
            .iter()
            .filter(|(key, _)| key.starts_with(prefix))
        {
            let xml = match key[prefix.len()..]
                .find('/')
                .filter(|_| self.query("delimiter") == "/")
            {
                Some(slash) => element(
                    "CommonPrefixes",
                    &element("Prefix", &escape(&key[..=prefix.len() + slash])),
                ),
                None => format!(
                    "<Contents><Key>{}</Key><ETag>{}</ETag><Size>{}</Size></Contents>",
                    escape(key),
                    escape(version),
                    object.bytes.len(),
                ),
            };
            entries.insert(etag(xml.as_bytes()), xml);
        }
        entries.retain(|hash, _| hash.as_str() > self.query("continuation-token"));
        let limit = self.query("max-keys").parse().unwrap_or(PAGE_LIMIT);
        let mut xml: String = entries.values().take(limit).cloned().collect();
        xml += &element("IsTruncated", &(entries.len() > limit).to_string());
        if let Some(last) = entries
            .keys()
            .nth(limit - 1)
            .filter(|_| entries.len() > limit)
        {
            xml += &element("NextContinuationToken", &escape(last));
        }
        Response::new(200, element("ListBucketResult", &xml))
    }

    fn get(&self, key: &str) -> Response {
        let state = self.store.lock();
        let Some((object, etag)) = state.objects.get(key) else {
            return error(404, "NoSuchKey");
        };
        if is_another_version(self.header("if-match"), etag) {
            return error(412, "PreconditionFailed");
        }
        let mut response = Response::new(200, object.bytes.clone());
        if let Some(range) = self.header("range") {
            let start = range
                .strip_prefix("bytes=")
                .and_then(|rest| rest.strip_suffix('-'));
            let Some(Ok(start)) = start.map(str::parse::<usize>) else {
                return error(501, "NotImplemented");
            };
            let size = object.bytes.len();
            response = Response::new(206, object.bytes[start..].to_vec());
            response.headers.push((
                "content-range",
                format!("bytes {start}-{}/{size}", size - 1),
            ));
        }
        response.headers.push(("etag", etag.clone()));
        response.headers.extend(
            object
                .content_encoding
                .map(|name| ("content-encoding", name.to_owned())),
        );
        response
            .headers
            .extend(state.marks.get(key).map(|mark| (MARK, mark.clone())));
        response
    }

    fn put(&self, key: &str) -> Response {
        let mut state = self.store.lock();
        if self.header("if-none-match") == Some("*") && state.objects.contains_key(key) {
            return error(412, "PreconditionFailed");
        }
        state
            .objects
            .insert(key.to_owned(), stored(&self.request.body));
        state.marks.extend(
            self.header(MARK)
                .map(|mark| (key.to_owned(), mark.to_owned())),
        );
        Response::new(200, "")
    }

    fn delete(&self, key: &str, expected: Option<&str>) -> Response {
        let mut state = self.store.lock();
        match state.objects.get(key) {
            Some((_, etag)) if is_another_version(expected, etag) => {
                error(412, "PreconditionFailed")
            }
            None if expected.is_some() => error(404, "NoSuchKey"),
            _ => {
                state.objects.remove(key);
                Response::new(204, "")
            }
        }
    }

    /// `DeleteObjects`, which answers 200 whatever became of each key.
    fn delete_many(&self) -> Option<Response> {
        let body = String::from_utf8_lossy(&self.request.body);
        let mut xml = String::new();
        for entry in body.split("<Object>").skip(1) {
            let key = unescape(between(entry, "<Key>", "</Key>")?);
            let expected = between(entry, "<ETag>", "</ETag>").map(unescape);
            let result = self
                .subject_to_faults(Op::Delete, &key, || self.delete(&key, expected.as_deref()))?;
            let named = element("Key", &escape(&key));
            match between(
                &String::from_utf8_lossy(&result.body),
                "<Error>",
                "</Error>",
            ) {
                Some(cause) => xml += &element("Error", &(named + cause)),
                None if body.contains("<Quiet>true</Quiet>") => {}
                None => xml += &element("Deleted", &named),
            }
        }
        Some(Response::new(200, element("DeleteResult", &xml)))
    }
}

fn stored(bytes: &[u8]) -> (Object, String) {
    (
        Object {
            bytes: bytes.to_vec(),
            ..Object::default()
        },
        etag(bytes),
    )
}

fn assumed_role() -> Response {
    let credentials = format!(
        "<Credentials><AccessKeyId>{ASSUMED_ACCESS_KEY}</AccessKeyId><SecretAccessKey>assumed</SecretAccessKey>\
         <SessionToken>assumed</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials>"
    );
    Response::new(
        200,
        element(
            "AssumeRoleResponse",
            &element("AssumeRoleResult", &credentials),
        ),
    )
}

fn is_another_version(expected: Option<&str>, etag: &str) -> bool {
    expected.is_some_and(|expected| expected.trim_matches('"') != etag.trim_matches('"'))
}

fn error(status: u16, code: &str) -> Response {
    Response::new(status, error_element(code))
}

fn error_element(code: &str) -> String {
    format!("<Error><Code>{code}</Code><Message>the mock says no</Message></Error>")
}

fn element(name: &str, content: &str) -> String {
    format!("<{name}>{content}</{name}>")
}

fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    Some(text.split_once(open)?.1.split_once(close)?.0)
}

fn escape(text: &str) -> String {
    ENTITIES
        .iter()
        .fold(text.to_owned(), |text, (plain, entity)| {
            text.replace(plain, entity)
        })
}

fn unescape(text: &str) -> String {
    ENTITIES
        .iter()
        .rev()
        .fold(text.to_owned(), |text, (plain, entity)| {
            text.replace(entity, plain)
        })
}
