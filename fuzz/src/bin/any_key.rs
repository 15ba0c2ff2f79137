//! Any key can be read without a layout, and reaches no further than the folders of its date.

#![no_main]

// These modules are private to their crate, so they are compiled into this one.
#[path = "../../../components/archive/src/keys/mod.rs"]
#[expect(dead_code, unused_imports)]
mod keys;
#[path = "../../../components/archive/src/layout.rs"]
#[expect(dead_code)]
mod layout;
#[path = "../../../components/archive/src/period.rs"]
#[expect(dead_code)]
mod period;

use keys::{KeyReader, family, look_of};

libfuzzer_sys::fuzz_target!(|key: &str| {
    look_of(key);
    assert!(family(key).len() <= key.len());
    let reader = KeyReader::new(None, true);
    let reading = reader.read(key);
    assert!(reading.root == 0 || key[..reading.root].ends_with('/'));
    let Some(folders) = reading.folders else {
        return;
    };
    assert!(folders.format(key).contains("%Y"));
    let own = reading.period.start..reading.period.end;
    for (slash, _) in key[..folders.end]
        .match_indices('/')
        .filter(|(slash, _)| *slash > folders.start)
    {
        let (_, period) = reader.read_folder(&key[..=slash]).expect("a dated folder");
        assert!(
            period.may_hold(&own),
            "{:?} would be passed over",
            &key[..=slash]
        );
    }
});
