//! Reading the blocks that a server sends. Our own queries give only a few types.

use std::io;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};

/// The most that a server's string may take.
const MOST_STRING_BYTES: u64 = 1 << 30;

pub(super) struct ResultColumn {
    pub name: String,
    pub data_type: String,
    values: Vec<Value>,
}

pub(super) async fn varint(input: &mut (impl AsyncRead + Unpin)) -> io::Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = input.read_u8().await?;
        number |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(io::Error::other(
        "the server has sent a number that is too long",
    ))
}

/// Memory is taken as the bytes come, and not as they are announced.
pub(super) async fn bytes(
    input: &mut (impl AsyncRead + Unpin),
    length: u64,
) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input
        .take(length.min(MOST_STRING_BYTES))
        .read_to_end(&mut bytes)
        .await?;
    if bytes.len() as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}

pub(super) async fn string(input: &mut (impl AsyncRead + Unpin)) -> io::Result<String> {
    let length = varint(input).await?;
    Ok(String::from_utf8_lossy(&bytes(input, length).await?).into_owned())
}

pub(super) async fn block(input: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<ResultColumn>> {
    loop {
        match varint(input).await? {
            0 => break,
            1 => _ = input.read_u8().await?,
            2 => _ = input.read_i32_le().await?,
            other => {
                return Err(io::Error::other(format!(
                    "a block has the unknown field {other}"
                )));
            }
        }
    }
    let count = varint(input).await?;
    let rows = varint(input).await?;
    let mut columns = Vec::new();
    for _ in 0..count {
        let name = string(input).await?;
        let data_type = string(input).await?;
        let values = match data_type.as_str() {
            "Array(String)" => string_arrays(input, rows).await?,
            _ => singles(input, &data_type, rows).await?,
        };
        columns.push(ResultColumn {
            name,
            data_type,
            values,
        });
    }
    Ok(columns)
}

async fn singles(
    input: &mut (impl AsyncRead + Unpin),
    data_type: &str,
    rows: u64,
) -> io::Result<Vec<Value>> {
    let mut values = Vec::new();
    for _ in 0..rows {
        values.push(match data_type {
            "String" => string(input).await?.into(),
            "UInt8" => input.read_u8().await?.into(),
            "UInt16" => input.read_u16_le().await?.into(),
            "UInt64" => input.read_u64_le().await?.into(),
            "Int64" => input.read_i64_le().await?.into(),
            other => {
                return Err(io::Error::other(format!(
                    "a result of the type {other} cannot be read"
                )));
            }
        });
    }
    Ok(values)
}

async fn string_arrays(input: &mut (impl AsyncRead + Unpin), rows: u64) -> io::Result<Vec<Value>> {
    let mut ends = Vec::new();
    for _ in 0..rows {
        ends.push(input.read_u64_le().await?);
    }
    let mut arrays = Vec::new();
    let mut start = 0;
    for end in ends {
        arrays.push(
            singles(input, "String", end.saturating_sub(start))
                .await?
                .into(),
        );
        start = end;
    }
    Ok(arrays)
}

/// A row of one column is read as its value, and any other as a struct with its fields in order.
pub(super) fn rows<T: DeserializeOwned>(block: Vec<ResultColumn>) -> io::Result<Vec<T>> {
    let count = block.first().map_or(0, |column| column.values.len());
    let mut columns = Vec::from_iter(block.into_iter().map(|column| column.values.into_iter()));
    let row = |_| {
        let value = match &mut columns[..] {
            [only] => only.next().unwrap_or_default(),
            several => several.iter_mut().filter_map(Iterator::next).collect(),
        };
        serde_json::from_value(value).map_err(io::Error::other)
    };
    (0..count).map(row).collect()
}
