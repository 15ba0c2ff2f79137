//! Archive keys: any key can be placed, and what a writer stores during a range is found for that
//! range.
//!
//! An input is four lines: a partition format, a time zone, a time in seconds, and a key.

#![no_main]

// These modules are private to their crate, so they are compiled into this one.
#[path = "../../../components/archive/src/layout.rs"]
#[expect(dead_code)]
mod layout;
#[path = "../../../components/archive/src/period.rs"]
#[expect(dead_code)]
mod period;

use std::ops::Range;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use layout::{Layout, is_clutter, named_signal, split_key};

/// From 2000 to 2040.
const WRITING_TIMES: Range<i64> = 946_684_800..2_208_988_800;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let [format, zone, second, key] = text.splitn(4, '\n').collect::<Vec<_>>()[..] else {
        return;
    };
    check_name(key);
    let zone = TimeZone::get(zone).unwrap_or(TimeZone::UTC);
    let Ok(layout) = Layout::new(format, zone.clone()) else {
        return;
    };
    let second = second
        .parse()
        .unwrap_or(0)
        .clamp(WRITING_TIMES.start, WRITING_TIMES.end);
    let at = Timestamp::from_second(second).expect("in range");
    let margin = SignedDuration::from_mins(key.len() as i64 % 100);
    let range = at - margin..at + margin + SignedDuration::from_secs(1);

    layout.find(key, |place| {
        assert!(place.root == 0 || key[..place.root].ends_with('/'));
        assert!(
            (1..=layout.depth().min(key[place.root..].matches('/').count())).contains(&place.depth)
        );
        assert!(place.period.overlaps(&(Timestamp::MIN..Timestamp::MAX)));
        false
    });
    if layout.depth() > 0 {
        let folders: Vec<_> = format
            .split('/')
            .filter(|folder| !folder.is_empty())
            .collect();
        let partition = at
            .to_zoned_datetime(zone)
            .strftime(&folders.join("/"))
            .to_string();
        check_written(&layout, &partition, &range);
    }
});

fn check_name(key: &str) {
    let (folder, name) = split_key(key);
    assert!([folder, name].concat() == key && !name.contains('/'));
    assert_eq!(
        (named_signal(key), is_clutter(key)),
        (named_signal(name), is_clutter(name))
    );
    assert!(named_signal(key).is_none_or(|signal| name.contains(signal.name())));
}

fn check_written(layout: &Layout, partition: &str, range: &Range<Timestamp>) {
    let key = format!("{partition}/logs_1.json");
    assert_eq!(
        key.matches('/').count(),
        layout.depth(),
        "{key:?} of {}",
        layout.describe()
    );
    for ((slash, _), depth) in key.match_indices('/').zip(1..) {
        let place = layout.place_under(&key[..=slash], 0);
        assert!(
            place.is_some_and(|place| place.depth == depth && place.period.overlaps(range)),
            "folder {depth} of {key:?}, in {}, is at {place:?}, outside {range:?}",
            layout.describe()
        );
    }
}
