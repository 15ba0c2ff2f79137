//! One connection, which carries one statement at a time.

use std::io;

use freshet_net::Stream;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};

use super::packets::{self, BLOCK_INFO, DATA_HEAD, OLDEST_REVISION, REVISION, Settings};
use super::results::{self, ResultColumn, string, varint};
use crate::config::Config;
use crate::frames::{self, Codec, FrameWriter};
use crate::statement::Statement;

/// The first major version that is given tokens, and is read back.
const FIRST_CURRENT_VERSION: u64 = 23;
/// An older one would drop a block that equals an earlier one, and has no token to tell them apart.
const OLD_SETTINGS: [(&str, &str); 2] = [
    ("insert_deduplicate", "0"),
    ("insert_distributed_sync", "1"),
];
/// The most that a compressed block from the server may expand to. It holds only names and types.
const MOST_HEADER_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{0}")]
    Broken(#[from] io::Error),
    /// The server's own error, as it would be spelled over HTTP.
    #[error("{0}")]
    Exception(String),
    /// The table's columns are not those of the insert, which has not been sent.
    #[error("{0}")]
    Changed(String),
    #[error("{0}")]
    Unusable(String),
}

/// What a server sends, apart from exceptions and what is passed over.
enum Packet {
    Hello,
    Data(Vec<ResultColumn>),
    Pong,
    End,
}

pub(super) struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    revision: u64,
    major_version: u64,
    /// Those that the user has given, for every statement.
    settings: Vec<(String, String)>,
}

impl Connection {
    pub async fn open(stream: Box<dyn Stream>, config: &Config) -> Result<Self, Failure> {
        let mut connection = Self {
            stream: BufReader::new(stream),
            revision: REVISION,
            major_version: 0,
            settings: config.server_settings.clone().into_iter().collect(),
        };
        connection
            .send(&[&packets::hello(&config.username, config.password.expose())])
            .await?;
        let Packet::Hello = connection.receive(Codec::None).await? else {
            return Err(out_of_turn());
        };
        let input = &mut connection.stream;
        let _name = string(input).await?;
        connection.major_version = varint(input).await?;
        let _minor_version = varint(input).await?;
        connection.revision = varint(input).await?.min(REVISION);
        if connection.revision < OLDEST_REVISION {
            return Err(Failure::Unusable(
                "the server is older than version 18.12".to_owned(),
            ));
        }
        let _zone = string(input).await?;
        let _shown_name = string(input).await?;
        let _patch = varint(input).await?;
        if let Some((name, _)) = connection.settings.first()
            && connection.revision < packets::WITH_SETTINGS_AS_TEXT
        {
            return Err(Failure::Unusable(format!(
                "the server is too old to be sent {name}; set that in the account's profile instead"
            )));
        }
        Ok(connection)
    }

    pub fn is_old(&self) -> bool {
        self.major_version < FIRST_CURRENT_VERSION
    }

    pub async fn ping(&mut self) -> Result<(), Failure> {
        self.send(&[&[packets::PING]]).await?;
        match self.receive(Codec::None).await? {
            Packet::Pong => Ok(()),
            _ => Err(out_of_turn()),
        }
    }

    pub async fn query<T: DeserializeOwned>(
        &mut self,
        text: &str,
        settings: &Settings<'_>,
    ) -> Result<Vec<T>, Failure> {
        let plain_types = [("low_cardinality_allow_in_native_format", "0")];
        let settings = if self.is_old() {
            Vec::new()
        } else {
            [settings, &plain_types].concat()
        };
        self.begin(text, &settings, Codec::None).await?;
        let mut rows = Vec::new();
        loop {
            match self.receive(Codec::None).await? {
                Packet::Data(block) => rows.extend(results::rows(block)?),
                Packet::End => return Ok(rows),
                _ => return Err(out_of_turn()),
            }
        }
    }

    /// `block` is compressed as the statement says.
    pub async fn insert(
        &mut self,
        statement: &Statement,
        settings: &Settings<'_>,
        block: &[u8],
    ) -> Result<(), Failure> {
        let codec = statement.codec;
        let settings = if self.is_old() {
            &OLD_SETTINGS
        } else {
            settings
        };
        self.begin(&statement.text, settings, codec).await?;
        let Packet::Data(expected) = self.receive(codec).await? else {
            return Err(out_of_turn());
        };
        check_types(statement, &expected)?;
        let info = compressed(&BLOCK_INFO, codec)?;
        let sent = self
            .send(&[&DATA_HEAD, &info, block, &last_data(codec)?])
            .await;
        loop {
            // The server's answer says more than a failure to send does.
            match self.receive(codec).await? {
                Packet::End => return sent,
                Packet::Data(_) => {}
                _ => return Err(out_of_turn()),
            }
        }
    }

    async fn begin(
        &mut self,
        text: &str,
        settings: &Settings<'_>,
        codec: Codec,
    ) -> Result<(), Failure> {
        let own = self
            .settings
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        let all = Vec::from_iter(own.chain(settings.iter().copied()));
        let query = packets::query(text, &all, self.revision, codec != Codec::None);
        // A query may bring tables of its own, and this one brings none.
        self.send(&[&query, &last_data(codec)?]).await
    }

    async fn send(&mut self, parts: &[&[u8]]) -> Result<(), Failure> {
        for part in parts {
            self.stream.write_all(part).await?;
        }
        Ok(self.stream.flush().await?)
    }

    async fn receive(&mut self, codec: Codec) -> Result<Packet, Failure> {
        let input = &mut self.stream;
        loop {
            match varint(input).await? {
                0 => return Ok(Packet::Hello),
                1 => {
                    let _table = string(input).await?;
                    return Ok(Packet::Data(self.block(codec).await?));
                }
                2 => {
                    let code = input.read_i32_le().await?;
                    let _class = string(input).await?;
                    return Err(Failure::Exception(format!(
                        "Code: {code}. {}",
                        string(input).await?
                    )));
                }
                // Progress.
                3 => {
                    let counts = if self.revision >= packets::WITH_WRITE_PROGRESS {
                        5
                    } else {
                        3
                    };
                    for _ in 0..counts {
                        varint(input).await?;
                    }
                }
                4 => return Ok(Packet::Pong),
                5 => return Ok(Packet::End),
                // The profile of a result: four counts and two flags.
                6 => {
                    for _ in 0..6 {
                        varint(input).await?;
                    }
                }
                // A table's name, and the defaults of its columns.
                11 => {
                    string(input).await?;
                    string(input).await?;
                }
                other if other == u64::from(b'H') => {
                    return Err(Failure::Unusable(
                        "this port speaks HTTP; begin the endpoint with http://".to_owned(),
                    ));
                }
                other => {
                    return Err(Failure::Unusable(format!(
                        "the server has sent the unknown packet {other}"
                    )));
                }
            }
        }
    }

    async fn block(&mut self, codec: Codec) -> io::Result<Vec<ResultColumn>> {
        if codec == Codec::None {
            return results::block(&mut self.stream).await;
        }
        // Only its contents tell where a compressed block ends.
        let mut plain = Vec::new();
        loop {
            let mut header = [0; frames::HEADER_BYTES];
            self.stream.read_exact(&mut header).await?;
            let (packed_size, size) = frames::sizes(&header);
            if plain.len() + size > MOST_HEADER_BYTES {
                return Err(io::Error::other(
                    "the server's description of the table is too large",
                ));
            }
            let packed = results::bytes(&mut self.stream, packed_size as u64).await?;
            plain.extend(frames::expand(&header, &packed)?);
            match results::block(&mut &plain[..]).await {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                outcome => return outcome,
            }
        }
    }
}

/// Over this protocol, the server would convert a column of another type, and could change values.
fn check_types(statement: &Statement, expected: &[ResultColumn]) -> Result<(), Failure> {
    for (ours, theirs) in statement.columns.iter().zip(expected) {
        if ours.data_type != theirs.data_type {
            let ResultColumn {
                name, data_type, ..
            } = theirs;
            return Err(Failure::Changed(format!(
                "the column {name} has become {data_type}"
            )));
        }
    }
    Ok(())
}

/// The empty block that ends a series of them.
fn last_data(codec: Codec) -> io::Result<Vec<u8>> {
    let no_columns_and_no_rows = [0, 0];
    let block = compressed(&[&BLOCK_INFO[..], &no_columns_and_no_rows].concat(), codec)?;
    Ok([&DATA_HEAD[..], &block].concat())
}

fn compressed(plain: &[u8], codec: Codec) -> io::Result<bytes::Bytes> {
    let mut writer = FrameWriter::new(codec);
    writer.put(plain);
    writer.finish()
}

fn out_of_turn() -> Failure {
    io::Error::other("the server has sent a packet out of turn").into()
}
