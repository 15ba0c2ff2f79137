//! Finding the archives under a prefix, with a bounded number of requests.
//!
//! A replay does not depend on what is found here to find its objects. It takes from it only
//! reasons to read more of them.

mod explore;
mod report;
mod zone;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use freshet_config::Settings;
use freshet_formats::Format;
use freshet_model::{Signal, text};
use futures::StreamExt;
use futures::future::LocalBoxFuture;
use jiff::tz::Offset;

use self::explore::{Effort, Explored, Family};
pub use self::report::{ArchiveReport, Inspection};
use crate::allowance::{Skew, USUAL};
use crate::config::Selection;
use crate::halt::Halt;
use crate::keys::otlp_signal;
use crate::location::Location;
use crate::period::{Margin, Period};
use crate::read_error::ReadError;
use crate::record_time::times_by_resource;
use crate::store::Object;

/// With the requests that open a store, these two stay below 200.
const THOROUGH: Effort = Effort {
    lists: 150,
    samples: 44,
    finds_ends: true,
};
const QUICK: Effort = Effort {
    lists: 48,
    samples: 100,
    finds_ends: false,
};
/// Each may hold the first megabytes of an object.
const SAMPLES_AT_ONCE: usize = 4;
const MOST_SERVICES: usize = 20;
/// Keys whose records are further from them than so many seconds are not named for those.
/// A replay widens its search no further by itself.
const MISLEADING_SECONDS: u32 = 86_400;

/// The keys of one writer under one root, and what samples of them hold.
pub(crate) struct Finding {
    family: Family,
    formats: BTreeSet<Format>,
    signals: BTreeSet<Signal>,
    services: BTreeSet<String>,
    /// Of the sampled records, in nanoseconds since 1970.
    times: Option<RangeInclusive<u64>>,
    /// How far its keys are ahead of UTC, if that shows.
    offset: Option<Offset>,
    is_misleading: bool,
    /// Each sample's key, and the times between which most of its records lie.
    spans: Vec<(String, [u64; 2])>,
    /// Why a sample could not be read.
    fault: Option<ReadError>,
}

/// Finds out what the receiver of type `kind` would find, in any range.
pub fn inspect(
    kind: &str,
    settings: Settings,
) -> LocalBoxFuture<'static, Result<Inspection, Halt>> {
    let receiver = crate::receiver(kind, settings);
    // Boxed, so that the caller's crate does not compile the listing again.
    Box::pin(async move {
        let receiver = receiver
            .map_err(|error| error.to_string())?
            .ok_or("it reads no archive")?;
        let location = Location::open(&*receiver.source, receiver.selection).await?;
        let cannot_list = |error| format!("cannot list {}: {error}", location.name());
        let explored = explore::explore(&location, THOROUGH)
            .await
            .map_err(cannot_list)?;
        let (findings, explored) = examine(&location, explored, THOROUGH, &Signal::OTLP).await;
        Ok(Inspection::new(&location, &findings, &explored))
    })
}

/// Looks quickly at what is in `location`, and has its keys read accordingly. `None` if that fails,
/// which the listing will too.
pub(crate) async fn detect(location: &mut Location, signals: &[Signal]) -> Option<Inspection> {
    location.selection.keys.as_ref()?;
    let explored = explore::explore(location, QUICK).await.ok()?;
    let (findings, explored) = examine(location, explored, QUICK, signals).await;
    let keys = Arc::make_mut(&mut location.selection).keys.as_mut()?;
    for finding in &findings {
        keys.zone_margin = keys
            .zone_margin
            .max(finding.offset.map_or(Margin::NONE, zone::margin_for));
        keys.misleading_roots
            .extend(finding.is_misleading.then(|| finding.family.root.clone()));
    }
    let mut found = Inspection::new(location, &findings, &explored);
    let skews = findings
        .iter()
        .map(|finding| finding.skew(&location.selection));
    found.skew = skews.fold(Skew::default(), Skew::max);
    Some(found)
}

/// Samples each family, and counts those that are no telemetry as other keys.
async fn examine(
    location: &Location,
    mut explored: Explored,
    effort: Effort,
    signals: &[Signal],
) -> (Vec<Finding>, Explored) {
    let mut families = Vec::from_iter(std::mem::take(&mut explored.families).into_values());
    families.sort_by_key(|family| family.is_unsure);
    let each = match effort.finds_ends {
        true => (effort.samples / families.len().max(1)).max(1),
        false => 2,
    };
    let examining = families.into_iter().enumerate().map(|(number, family)| {
        let count = if number < effort.samples { each } else { 0 };
        Finding::of(location, family, count, effort, signals)
    });
    let examining = futures::stream::iter(Vec::from_iter(examining));
    let mut findings: Vec<_> = examining.buffered(SAMPLES_AT_ONCE).collect().await;
    for other in findings.extract_if(.., |finding| {
        finding.family.is_unsure && finding.formats.is_empty()
    }) {
        explored.add_others(other.family.objects, &other.family.last.object.key);
    }
    findings.sort_by(|left, right| left.family.root.cmp(&right.family.root));
    (findings, explored)
}

impl Finding {
    async fn of(
        location: &Location,
        family: Family,
        samples: usize,
        effort: Effort,
        signals: &[Signal],
    ) -> Self {
        let is_wanted = |object: &Object| {
            !object.is_cold
                && otlp_signal(&object.key).is_none_or(|signal| signals.contains(&signal))
        };
        let mut keys = BTreeSet::new();
        let candidates = family
            .candidates()
            .filter(|listed| is_wanted(&listed.object) && keys.insert(&listed.object.key));
        let chosen = Vec::from_iter(candidates.take(samples).cloned());
        let mut finding = Self {
            formats: BTreeSet::new(),
            signals: family.by_signal.keys().copied().collect(),
            services: BTreeSet::new(),
            times: None,
            offset: None,
            is_misleading: false,
            spans: Vec::new(),
            fault: None,
            family,
        };
        for listed in chosen {
            match location.sample(&listed.object).await {
                Ok(found) => finding.add_sample(location, &listed.object, listed.period, found),
                Err(error) => finding.fault = Some(error),
            }
            let is_surprising = finding.is_misleading
                || finding.offset.is_some_and(|offset| offset != Offset::UTC)
                || !USUAL.covers(finding.skew(&location.selection));
            if !effort.finds_ends && !is_surprising && finding.family.writer.is_some() {
                break;
            }
        }
        finding
    }

    /// How far its samples are from their keys. A known writer's keys mean what they say, so there
    /// one sample alone has only been late.
    fn skew(&self, selection: &Selection) -> Skew {
        let each = self
            .spans
            .iter()
            .map(|(key, times)| Skew::of(times, &selection.period_of(key)));
        let combine = match self.family.writer {
            Some(_) => Skew::min,
            None => Skew::max,
        };
        each.reduce(combine).unwrap_or_default()
    }

    fn add_sample(
        &mut self,
        location: &Location,
        object: &Object,
        period: Period,
        found: freshet_formats::Found,
    ) {
        let is_first = self.times.is_none();
        let mut times = Vec::new();
        for content in found.contents {
            self.formats.insert(found.format);
            self.signals.insert(content.signal());
            for (resource, own) in times_by_resource(&content.into_data()) {
                times.extend(own.into_iter().filter(|time| *time != 0));
                let attributes = resource.iter().flat_map(|resource| &resource.attributes);
                let services = attributes.filter(|pair| pair.key == "service.name");
                let room = MOST_SERVICES.saturating_sub(self.services.len());
                self.services.extend(
                    services
                        .take(room)
                        .map(|pair| text::of(pair.value.as_ref()).into_owned()),
                );
            }
        }
        if let Some(error) = found.unreadable {
            self.fault = Some(ReadError::Content(error.to_string()));
        }
        times.sort_unstable();
        // A few records may have a wrong clock.
        let few = times.len() / 10;
        let most = times
            .get(few)
            .map(|first| [*first, times[times.len() - 1 - few]]);
        self.spans
            .extend(most.map(|most| (object.key.clone(), most)));
        // An object is uploaded soon after its last records.
        let typical = most.map(|[_, last]| last);
        times.extend(
            self.times
                .iter()
                .flat_map(|known| [*known.start(), *known.end()]),
        );
        self.times = times
            .iter()
            .min()
            .zip(times.iter().max())
            .map(|(first, last)| *first..=*last);
        if period == Period::ALWAYS {
            return;
        }
        let evidence = zone::Evidence::new(period, self.family.writer, object.modified, typical);
        let is_collectors = self.family.layout.starts_with("year=");
        self.is_misleading |= !is_collectors && evidence.is_further_than(MISLEADING_SECONDS);
        if location.selection.key_reader().has_named_zone() {
            return;
        }
        // One sample may only be late. The next must agree, but for summer time.
        let agrees = |known: &Offset| {
            evidence
                .offset()
                .is_some_and(|offset| (offset.seconds() - known.seconds()).abs() <= 3600)
        };
        self.offset = match is_first {
            true => evidence.offset(),
            false => self
                .offset
                .filter(|known| *known == Offset::UTC || agrees(known)),
        };
    }
}

#[cfg(test)]
mod tests;
