//! The words for a log record's severity.

/// Each with the number that OTLP gives it.
const WORDS: [(&str, u8); 21] = [
    ("info", 9),
    ("debug", 5),
    ("warn", 13),
    ("error", 17),
    ("warning", 13),
    ("trace", 1),
    ("verbose", 1),
    ("finest", 1),
    ("finer", 2),
    ("fine", 5),
    ("information", 9),
    ("informational", 9),
    ("notice", 10),
    ("err", 17),
    ("severe", 17),
    ("fatal", 21),
    ("critical", 21),
    ("crit", 21),
    ("alert", 22),
    ("emergency", 24),
    ("emerg", 24),
];
/// How far into a line of text its level is looked for.
const LEADING_WORDS: usize = 8;

/// OTLP's number for a severity's name, in any case.
pub fn number_of(word: &str) -> Option<u8> {
    let mut words = WORDS.iter();
    words.find_map(|(known, number)| known.eq_ignore_ascii_case(word).then_some(*number))
}

/// The level that pino and bunyan write as this number.
pub(crate) fn word_of_level(digits: &str) -> Option<&'static str> {
    match digits {
        "10" => Some("trace"),
        "20" => Some("debug"),
        "30" => Some("info"),
        "40" => Some("warn"),
        "50" => Some("error"),
        "60" => Some("fatal"),
        _ => None,
    }
}

/// The level near the start of a line: in capitals, in brackets, or after `level=`. The same word
/// in a sentence is none.
pub(crate) fn find(line: &str) -> Option<(&str, u8)> {
    // Kubernetes begins with a letter and the date.
    if let [
        letter,
        b'0' | b'1',
        b'0'..=b'9',
        b'0'..=b'3',
        b'0'..=b'9',
        b' ',
        ..,
    ] = line.as_bytes()
    {
        let mut words = ["INFO", "WARN", "ERROR", "FATAL"].into_iter();
        let word = words.find(|word| word.as_bytes()[0] == *letter)?;
        return Some((word, number_of(word)?));
    }
    line.split_whitespace()
        .take(LEADING_WORDS)
        .find_map(|written| {
            let labelled = written.strip_prefix("level=");
            let word = labelled
                .unwrap_or(written)
                .trim_matches(['[', ']', ':', '"', '|']);
            let is_marked = labelled.is_some()
                || written.starts_with('[')
                || word.bytes().all(|byte| byte.is_ascii_uppercase());
            Some((word, number_of(word).filter(|_| is_marked)?))
        })
}
