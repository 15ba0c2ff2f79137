//! The password hashes that htpasswd files hold.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::Md5;
use sha_crypt::{PasswordHashRef, PasswordVerifier, ShaCrypt};
use sha1::{Digest, Sha1};
use subtle::ConstantTimeEq;

use super::{Fingerprint, fingerprint};

/// The crypt hashes take time that grows with the password, some with its square.
const MAX_PASSWORD_BYTES: usize = 1024;
const SHA1_BYTES: usize = 20;
const MD5_CRYPT_CHARACTERS: usize = 22;

pub(super) enum Hash {
    Bcrypt(String),
    ShaCrypt(String),
    Md5Crypt {
        magic: &'static str,
        salt: String,
        digest: String,
    },
    /// The digest, and then any salt.
    Sha1(Vec<u8>),
    Plain(Fingerprint),
}

impl Hash {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let after = |prefixes: &[&'static str]| {
            prefixes
                .iter()
                .find_map(|&prefix| Some((prefix, text.strip_prefix(prefix)?)))
        };
        let hash = if after(&["$2a$", "$2b$", "$2x$", "$2y$"]).is_some() {
            text.parse::<bcrypt::HashParts>()
                .ok()
                .map(|_| Self::Bcrypt(text.into()))
        } else if let Some((_, rest)) = after(&["$5$", "$6$"]) {
            (rest.contains('$') && PasswordHashRef::new(text).is_ok())
                .then(|| Self::ShaCrypt(text.into()))
        } else if let Some((magic, rest)) = after(&["$apr1$", "$1$"]) {
            let parts = rest
                .split_once('$')
                .filter(|(_, digest)| digest.len() == MD5_CRYPT_CHARACTERS);
            parts.map(|(salt, digest)| Self::Md5Crypt {
                magic,
                salt: salt.into(),
                digest: digest.into(),
            })
        } else if let Some((_, rest)) = after(&["{SHA}", "{SSHA}"]) {
            BASE64_STANDARD
                .decode(rest)
                .ok()
                .filter(|bytes| bytes.len() >= SHA1_BYTES)
                .map(Self::Sha1)
        } else if text.starts_with('$') && text.matches('$').count() > 2 {
            return Err(
                "this kind of hash is not supported; use bcrypt, or put {PLAIN} before a password",
            );
        } else {
            let password = text.strip_prefix("{PLAIN}").unwrap_or(text);
            if password.is_empty() {
                return Err("the password is empty");
            }
            Some(Self::Plain(fingerprint(password.as_bytes())))
        };
        hash.ok_or("the hash is damaged")
    }

    pub fn matches(&self, password: &[u8]) -> bool {
        match self {
            Self::Plain(expected) => fingerprint(password).ct_eq(expected).into(),
            Self::Sha1(bytes) => {
                let (digest, salt) = bytes.split_at(SHA1_BYTES);
                Sha1::new_with_prefix(password)
                    .chain_update(salt)
                    .finalize()[..]
                    .ct_eq(digest)
                    .into()
            }
            _ if password.len() > MAX_PASSWORD_BYTES => false,
            Self::Bcrypt(hash) => bcrypt::verify(password, hash).unwrap_or(false),
            Self::ShaCrypt(hash) => ShaCrypt::default()
                .verify_password(password, hash.as_str())
                .is_ok(),
            Self::Md5Crypt {
                magic,
                salt,
                digest,
            } => md5_crypt(password, magic, salt.as_bytes())
                .ct_eq(digest.as_bytes())
                .into(),
        }
    }
}

/// FreeBSD's scheme, which is also Apache's default under another `magic`.
fn md5_crypt(password: &[u8], magic: &str, salt: &[u8]) -> Vec<u8> {
    const ALPHABET: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    const OUTPUT_ORDER: [usize; 16] = [0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15, 4, 10, 5, 11];

    let filler = Md5::digest([password, salt, password].concat());
    let mut seed = [password, magic.as_bytes(), salt].concat();
    seed.extend(filler.iter().cycle().take(password.len()));
    let length_bits = std::iter::successors(Some(password.len()), |bits| Some(bits >> 1));
    seed.extend(
        length_bits
            .take_while(|&bits| bits > 0)
            .map(|bits| if bits & 1 == 1 { 0 } else { password[0] }),
    );
    let digest = (0..1000).fold(Md5::digest(seed), |digest, round| {
        let (first, last) = if round % 2 == 1 {
            (password, &digest[..])
        } else {
            (&digest[..], password)
        };
        let unless_multiple = |of, bytes| if round % of == 0 { &[][..] } else { bytes };
        Md5::digest(
            [
                first,
                unless_multiple(3, salt),
                unless_multiple(7, password),
                last,
            ]
            .concat(),
        )
    });
    let characters = OUTPUT_ORDER.chunks(3).flat_map(|group| {
        let bits = group
            .iter()
            .fold(0, |bits, &index| bits << 8 | usize::from(digest[index]));
        (0..=group.len()).map(move |place| ALPHABET[bits >> (6 * place) & 63])
    });
    characters.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Made by OpenSSL and libxcrypt.
    const HASHES: &[&str] = &[
        "$apr1$Qx7salt$RUtBydXExZnKPGZHJxQeD/",
        "$1$Qx7salt$.iduPhFCMOXvJ40B108wC1",
        "$5$Qx7salt$V7cvwSwx5S02x3PijvV0TL9534kaTKwSsBJ7XLidga1",
        "$6$Qx7salt$MRHxN7owrmT5.pgvkK9XIyMIK1cTGZraNEXbFuAT/1uiZYC7Ooe/thOSHZopGY.\
         PLBq699Im0wKFnpdeCMsjK.",
        "$2y$04$abcdefghijklmnopqrstuuSwt.RHDLqlmzsf2LUcd1kkAvdAQxCUW",
        "$5$rounds=1000$Qx7salt$PO/epwjOX6UkIVjdgOGr9lqYQjSOT7aN1DMmU6kj5MC",
        "{SHA}hHrGBv3JQH2gJO6hwwO+jzDofvc=",
        "{SSHA}9+Nnb7pNZl+itwHChR6rlnKKNGJzYWx0",
        "{PLAIN}a rather long password",
    ];

    #[test]
    fn every_kind_of_hash_knows_its_password() {
        for text in HASHES {
            let hash = Hash::parse(text).unwrap();
            assert!(hash.matches(b"a rather long password"), "{text}");
            assert!(
                !hash.matches(b"a rather long passwore") && !hash.matches(b""),
                "{text}"
            );
            assert!(!hash.matches(text.as_bytes()), "{text}");
        }
    }

    #[test]
    fn a_hash_that_cannot_be_checked_is_never_taken_for_a_password() {
        for text in [
            "",
            "$2y$05$short",
            "$apr1$salt",
            "$6$salt",
            "{SHA}AAAA",
            "$argon2id$v=19$m=8$a$b",
        ] {
            assert!(Hash::parse(text).is_err(), "{text}");
        }
    }
}
