//! What is known about an object before its bytes are seen.

use freshet_model::Signal;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::Format;

/// What the user has said about how to read objects.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Their format.
    pub format: Format,
    /// The field of a JSON record that holds its time. Dots lead into nested objects.
    pub time_field: Option<String>,
    /// How that time is written, or the time in a line of text: in strftime's way, or `unix`,
    /// `unix_ms`, `unix_us` or `unix_ns`.
    pub time_format: Option<String>,
    /// The field that holds its message.
    pub body_field: Option<String>,
    /// The zone of times that have no offset. Without it, UTC.
    pub zone: Option<TimeZone>,
}

impl Options {
    /// Whether they speak of plain JSON or text, and so say that the objects are logs.
    pub(crate) fn describe_logs(&self) -> bool {
        self.time_field.is_some() || self.time_format.is_some() || self.body_field.is_some()
    }
}

/// What an object's key says about it.
#[derive(Debug, Clone, Default)]
pub struct Naming {
    /// Its whole address.
    pub address: String,
    /// The signal in its name.
    pub signal: Option<Signal>,
    /// The day in its key, for records whose times have no year.
    pub date: Option<Date>,
    /// What to make of it if its bytes show no format.
    pub expectation: Expectation,
}

/// What an object is taken for if it is JSON or text without any time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Expectation {
    /// OTLP that is damaged.
    Otlp,
    /// Log records.
    Logs,
    /// Something other than telemetry.
    #[default]
    Nothing,
}

impl Naming {
    pub(crate) fn file_name(&self) -> &str {
        self.address.rsplit('/').next().unwrap_or_default()
    }

    /// The log stream, if the key is that of a CloudWatch export task: `TASK/STREAM/000000.gz`.
    pub(crate) fn exported_stream(&self) -> Option<&str> {
        let (folders, name) = self.address.rsplit_once('/')?;
        let number = name.strip_suffix(".gz").unwrap_or(name);
        if number.len() != 6 || !number.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let is_task = |folder: &&str| folder.len() == 36 && folder.matches('-').count() == 4;
        let task = folders.split('/').find(is_task)?;
        folders.split_once(task)?.1.strip_prefix('/')
    }

    /// The tag in a key of Fluent Bit's default layout, which is nowhere in the records.
    pub(crate) fn fluent_bit_tag(&self) -> Option<&str> {
        let (_, from_tag) = self.address.rsplit_once("fluent-bit-logs/")?;
        let folders = Vec::from_iter(from_tag.split('/'));
        let [tag, _year, _month, _day, _hour, _minute, _name] = folders[..] else {
            return None;
        };
        Some(tag)
    }
}
