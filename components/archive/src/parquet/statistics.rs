//! Telling from the last bytes of a file that none of its rows is wanted.

use bytes::Bytes;
use freshet_formats::parquet::{Footer, Tail};

use super::is_parquet;
use crate::allowance::Skew;
use crate::filter::Outline;
use crate::opened::Archive;
use crate::period::Period;
use crate::read_error::ReadError;
use crate::store::{Object, ObjectStore, read_from};

/// It holds the footer of any file that we write.
const FIRST_TAIL_BYTES: u64 = 8 << 10;
const MOST_TAIL_BYTES: u64 = 64 << 20;
/// A smaller file costs less to fetch whole than with two requests.
const LEAST_BYTES: u64 = 4 * FIRST_TAIL_BYTES;

pub(crate) async fn read_footer(
    store: &dyn ObjectStore,
    object: &Object,
) -> Result<Box<Footer>, ReadError> {
    let mut wanted = FIRST_TAIL_BYTES;
    loop {
        let tail = read_from(store, object, object.size.saturating_sub(wanted)).await?;
        match Footer::read(&Bytes::from(tail), object.size)
            .map_err(|error| ReadError::Content(error.to_string()))?
        {
            Tail::Footer(footer) => return Ok(footer),
            Tail::TooShort(needed) if wanted < needed && needed <= MOST_TAIL_BYTES => {
                wanted = needed
            }
            Tail::TooShort(_) => {
                return Err(ReadError::Content(
                    "damaged Parquet: its footer has an impossible size".to_owned(),
                ));
            }
        }
    }
}

/// Answers by a test for trace ids, and knows nothing else.
struct Traces<F>(F);

impl<F: Fn(&[u8; 16]) -> bool> Outline for Traces<F> {
    fn may_have_trace(&self, id: &[u8; 16]) -> bool {
        self.0(id)
    }
}

/// If `object` is Parquet that holds nothing for the replay, how far its records lie from its
/// `partition`. After any fault it is read, which says what is wrong.
pub(crate) async fn rules_out(
    archive: &Archive,
    object: &Object,
    partition: &Period,
) -> Option<Skew> {
    let selection = &archive.selection;
    let filter = selection.filter.as_ref();
    let asks_for_traces = filter.is_some_and(|filter| !filter.may_choose(&Traces(|_: &_| false)));
    let may_be_untimely =
        selection.by_record_time.is_some() && !partition.lies_within(&selection.range);
    if !is_parquet(&object.key)
        || object.size < LEAST_BYTES
        || !(asks_for_traces || may_be_untimely)
    {
        return None;
    }
    let footer = read_footer(&*archive.store, object).await.ok()?;
    let times = footer.times()?;
    let skew = Skew::of(&[*times.start(), *times.end()], partition);
    if !selection.takes_any_of(&times) {
        return Some(skew);
    }
    let start = footer.trace_filters_start().filter(|_| asks_for_traces)?;
    (object.size.checked_sub(start)? <= MOST_TAIL_BYTES).then_some(())?;
    let tail = read_from(&*archive.store, object, start).await.ok()?;
    let traces = Traces(footer.trace_filter(&tail, start)?);
    (!filter?.may_choose(&traces)).then_some(skew)
}
