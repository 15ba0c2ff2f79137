//! An error log: its entries lie in order within it, and each reads the same once written again.

#![no_main]

use freshet_codec::error_log::read;
use jiff::Timestamp;

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let mut end = 0;
    for (range, entry) in read(log) {
        assert!(end <= range.start && range.start <= range.end && range.end <= log.len());
        end = range.end;
        let Ok(entry) = entry else { continue };
        for pretty in [false, true] {
            let mut written = Vec::new();
            entry.write(Timestamp::UNIX_EPOCH, pretty, &mut written);
            let again =
                Vec::from_iter(read(&written).map(|(_, entry)| entry.expect("what was written")));
            let [again] = &again[..] else {
                panic!("{} entries", again.len())
            };
            assert_eq!(
                (&again.exporter, &again.error, &again.rows),
                (&entry.exporter, &entry.error, &entry.rows)
            );
        }
    }
});
