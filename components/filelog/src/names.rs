//! The names that rotation gives to a log file.

/// A stamp with this many characters is a date or a time, and not a count.
const SHORTEST_DATE: usize = 8;

/// What the end of a file's name says about its compression.
#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    Readable,
    Unsupported,
}

pub fn packing(name: &str) -> Option<Packing> {
    match name.rsplit_once('.')?.1 {
        "gz" | "zst" => Some(Packing::Readable),
        "xz" | "bz2" | "lz4" | "lzma" | "zip" | "Z" => Some(Packing::Unsupported),
        _ => None,
    }
}

/// The name of the file that `name` is a compressed copy of. The kubelet compresses into `NAME.tmp`
/// first.
pub fn unpacked(name: &str) -> Option<&str> {
    let (stem, extension) = name.rsplit_once('.')?;
    (packing(name).is_some() || extension == "tmp").then_some(stem)
}

/// One way to read a name as that of a rotated file.
#[derive(Clone)]
pub struct Rotation {
    pub original: String,
    /// The count or date that rotation has added. Empty if the file was only compressed.
    pub stamp: String,
}

impl Rotation {
    pub fn date(&self) -> Option<&str> {
        Some(&*self.stamp).filter(|stamp| stamp.len() >= SHORTEST_DATE)
    }
}

/// What `name` may be a rotated form of: `a.log` for `a.log.1`, `a.log-20260102.gz` or
/// `a-2026-01-02.log`.
pub fn rotations(name: &str) -> Vec<Rotation> {
    let plain = unpacked(name).unwrap_or(name);
    let (stem, extension) = plain.split_at(plain.rfind('.').unwrap_or(plain.len()));
    let mut rotations = Vec::new();
    for (text, extension) in [(plain, ""), (stem, extension)] {
        for (at, separator) in text.rmatch_indices(['.', '-', '_']) {
            let stamp = &text[at + 1..];
            // `worker-2.log` is as likely to be another program's log as a rotated one, unlike a
            // name with a date.
            let is_clear = extension.is_empty() || separator == "." || stamp.len() >= SHORTEST_DATE;
            if is_stamp(stamp) && is_clear {
                let original = [&text[..at], extension].concat();
                rotations.push(Rotation {
                    original,
                    stamp: stamp.to_owned(),
                });
            }
        }
    }
    if packing(name).is_some() {
        rotations.push(Rotation {
            original: plain.to_owned(),
            stamp: String::new(),
        });
    }
    rotations
}

fn is_stamp(text: &str) -> bool {
    text == "old"
        || text.starts_with(|c: char| c.is_ascii_digit())
            && text
                .chars()
                .all(|c| c.is_ascii_digit() || ".-_:TZ".contains(c))
}
