//! Requests as the journal stores them: the query string and the body.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use freshet_codec::decode_rows;
use freshet_model::{Data, Payload, Rows, Settlement, Signal};
use freshet_runtime::{Protocol, RawRequest, Undecodable};

use super::delivery::{log_unkept, unstored};
use super::error_log::ErrorLog;
use super::query;

const QUERY_KEY: &str = "query";

pub(super) struct Journaled {
    pub error_log: Arc<ErrorLog>,
}

impl Journaled {
    pub fn request(query: &str, body: Bytes) -> RawRequest {
        RawRequest::new(&[(QUERY_KEY, query)], body)
    }
}

#[async_trait]
impl Protocol for Journaled {
    fn decode(&self, _signal: Signal, request: &RawRequest) -> Result<Data, Undecodable> {
        let mut rows = Rows::new(
            query::parse(request.get(QUERY_KEY))
                .map_err(|why| why.into_owned())?
                .shape,
        );
        decode_rows(&request.body, &mut rows)?;
        Ok(Data::Rows(vec![rows]))
    }

    async fn keep_unstored(&self, rows: Payload, settlement: Settlement) {
        let unstored = unstored(settlement, rows.records());
        log_unkept(&self.error_log, rows, unstored).await;
    }
}
