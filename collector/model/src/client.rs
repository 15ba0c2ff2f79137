//! Who sent a batch.

use std::net::IpAddr;

/// The sender of live data, as far as its receiver knows it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Client {
    /// Where it connected from.
    pub address: Option<IpAddr>,
    /// Its request's headers, with their names in lower case. None of them holds credentials, since
    /// a journal stores them.
    headers: Vec<(String, String)>,
}

impl Client {
    /// A client at `address`, with no headers.
    pub fn at(address: Option<IpAddr>) -> Self {
        Self {
            address,
            headers: Vec::new(),
        }
    }

    /// Whether the name of a header says that it holds credentials.
    pub fn is_credential(name: &str) -> bool {
        const SECRET_WORDS: [&str; 6] = ["auth", "cookie", "key", "password", "secret", "token"];
        let name = name.to_ascii_lowercase();
        SECRET_WORDS.iter().any(|word| name.contains(word))
    }

    /// Adds a header, unless its name says that it holds credentials. A repeated one is joined by
    /// commas.
    pub fn add_header(&mut self, name: &str, value: &str) {
        if Self::is_credential(name) {
            return;
        }
        let name = name.to_ascii_lowercase();
        match self.headers.binary_search_by(|(known, _)| known.cmp(&name)) {
            Ok(place) => self.headers[place].1.extend([", ", value]),
            Err(place) => self.headers.insert(place, (name, value.to_owned())),
        }
    }

    /// The value of the header `name`, in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }

    /// Every header's name and value, in order of name.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }
}
