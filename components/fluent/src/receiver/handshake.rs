//! The shared-key handshake: HELO, PING and PONG.

use freshet_config::Secret;
use serde::Deserialize;
use sha2::{Digest, Sha512};
use subtle::{Choice, ConstantTimeEq};
use uuid::Uuid;

use crate::forward::msgpack::{FALSE, Head, Reader, TRUE, write_text};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Security {
    pub shared_key: Secret,
    #[serde(default = "default_hostname")]
    self_hostname: String,
    #[serde(default)]
    users: Vec<User>,
}

fn default_hostname() -> String {
    "freshet".to_owned()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct User {
    username: String,
    password: Secret,
}

/// What one client is asked to prove itself against.
pub(super) struct Challenge<'a> {
    security: &'a Security,
    nonce: String,
    /// Empty when no user is asked for.
    user_salt: String,
}

impl<'a> Challenge<'a> {
    pub fn new(security: &'a Security) -> Self {
        let random = || Uuid::new_v4().simple().to_string();
        Self {
            security,
            nonce: random(),
            user_salt: if security.users.is_empty() {
                String::new()
            } else {
                random()
            },
        }
    }

    pub fn helo(&self) -> Vec<u8> {
        let mut helo = b"\x92\xa4HELO\x83".to_vec();
        for text in ["nonce", &self.nonce, "auth", &self.user_salt, "keepalive"] {
            write_text(text, &mut helo);
        }
        helo.push(TRUE);
        helo
    }

    /// The PONG for `ping`, and whether the client may go on.
    pub fn pong(&self, ping: &[u8]) -> (Vec<u8>, Result<(), &'static str>) {
        let verdict = self.check(ping);
        let (flag, texts) = match &verdict {
            Ok(proof) => (TRUE, ["", &self.security.self_hostname, proof]),
            Err(reason) => (FALSE, [*reason, "", ""]),
        };
        let mut pong = [b"\x95\xa4PONG", &[flag][..]].concat();
        texts.iter().for_each(|text| write_text(text, &mut pong));
        (pong, verdict.map(drop))
    }

    /// Returns the server's own proof that it has the key.
    fn check(&self, ping: &[u8]) -> Result<String, &'static str> {
        let mut reader = Reader::new(ping);
        let (
            Ok(Head::Array(6)),
            [
                Some(b"PING"),
                Some(host),
                Some(salt),
                Some(proof),
                user,
                user_proof,
            ],
        ) = (reader.head(), std::array::from_fn(|_| reader.text()))
        else {
            return Err("invalid ping message");
        };
        let Security {
            shared_key,
            self_hostname,
            users,
        } = self.security;
        let proof_of = |host: &[u8]| {
            digest(&[
                salt,
                host,
                self.nonce.as_bytes(),
                shared_key.expose().as_bytes(),
            ])
        };
        if !bool::from(proof_of(host).as_bytes().ct_eq(proof)) {
            return Err("shared_key mismatch");
        }
        // Every user is tried, so that the time does not tell which names exist.
        let known = users.iter().fold(
            Choice::from(u8::from(users.is_empty())),
            |known, candidate| {
                let name = candidate.username.as_bytes();
                let password = candidate.password.expose().as_bytes();
                let expected = digest(&[self.user_salt.as_bytes(), name, password]);
                known
                    | (name.ct_eq(user.unwrap_or_default())
                        & expected.as_bytes().ct_eq(user_proof.unwrap_or_default()))
            },
        );
        if known.into() {
            Ok(proof_of(self_hostname.as_bytes()))
        } else {
            Err("username/password mismatch")
        }
    }
}

fn digest(parts: &[&[u8]]) -> String {
    hex::encode(Sha512::digest(parts.concat()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLIENT: &str = "1be50de88fcdae1f5a9ec876b6dec05a03596b2d7d5659d9dbbdc6bc667ccbac\
                          885295aee591cc7189d951779e7667fc849666b14de832ed73f8434db768409c";
    const SERVER: &str = "67bbe9fed21dc25de4ac9372adf18e23f65943304dc8687c6dd9bf0ae8b8781e\
                          e79bf5a5087f457cfc52ba2983d451fae707d7986fc51ee3a0570cfd87632eb7";

    fn check(names: &[&str], ping: &[&str]) -> Result<String, &'static str> {
        let user = |name: &&str| User {
            username: (*name).to_owned(),
            password: format!("{name}'s").into(),
        };
        let users = names.iter().map(user).collect();
        let security = Security {
            shared_key: "secret".to_owned().into(),
            self_hostname: "server".into(),
            users,
        };
        let mut bytes = vec![0x90 | ping.len() as u8];
        ping.iter().for_each(|text| write_text(text, &mut bytes));
        Challenge {
            security: &security,
            nonce: "nonce".into(),
            user_salt: "auth".into(),
        }
        .check(&bytes)
    }

    #[test]
    fn both_sides_prove_the_key() {
        assert_eq!(
            check(&[], &["PING", "client", "salt", CLIENT, "", ""]).as_deref(),
            Ok(SERVER)
        );
        for proof in [SERVER, &CLIENT[..127], ""] {
            assert_eq!(
                check(&[], &["PING", "client", "salt", proof, "", ""]),
                Err("shared_key mismatch")
            );
        }
        assert_eq!(
            check(&[], &["PING", "client", "salt", CLIENT]),
            Err("invalid ping message")
        );
    }

    #[test]
    fn a_user_needs_that_users_password() {
        let log_in = |name: &str, secret: &str| {
            check(
                &["a", "b"],
                &[
                    "PING",
                    "client",
                    "salt",
                    CLIENT,
                    name,
                    &digest(&[b"auth", secret.as_bytes()]),
                ],
            )
        };
        assert!(log_in("a", "aa's").is_ok() && log_in("b", "bb's").is_ok());
        for (name, secret) in [("a", "bb's"), ("a", "ab's"), ("c", "cc's"), ("", "")] {
            assert_eq!(log_in(name, secret), Err("username/password mismatch"));
        }
    }
}
