//! A plan, for people to read.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use jiff::Timestamp;

use super::amount::Amount;
use super::report::ReplayPlan;
use crate::words::{duration, objects, records, size};

/// What a line of the histogram needs beside its bar.
const LABEL_COLUMNS: usize = 48;
const BAR_COLUMNS: (usize, usize) = (8, 36);

impl Display for Amount {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", objects(self.objects), size(self.bytes))
    }
}

/// The formatter's width is the terminal's.
impl Display for ReplayPlan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {} from {}",
            self.receiver,
            freshet_model::escape::line(&self.source),
            self.range
        )?;
        if let Some(until) = &self.partitions_until {
            write!(f, " by record time, in uploads until {until}")?;
        }
        if let Some(shard) = &self.shard {
            write!(f, ", shard {shard}")?;
        }
        writeln!(f)?;
        self.found
            .iter()
            .try_for_each(|line| writeln!(f, "  found {line}"))?;
        if self.total.objects > 0 {
            self.write_signals(f)?;
            self.write_histogram(f)?;
        }
        writeln!(f)?;
        self.write_conclusion(f)
    }
}

impl ReplayPlan {
    fn write_signals(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "\n  {:<7} {:>9} {:>10} {:>9} {:>16}",
            "signal", "objects", "stored", "to read", "records to send"
        )?;
        for (name, share) in &self.signals {
            let records = match share.estimated_records {
                Some(records) => format!("~{records}"),
                None => (if share.to_read.objects == 0 {
                    "0"
                } else {
                    "unknown"
                })
                .to_owned(),
            };
            let objects = share.total.objects;
            let stored = size(share.total.bytes);
            let to_read = share.to_read.objects;
            writeln!(
                f,
                "  {name:<7} {objects:>9} {stored:>10} {to_read:>9} {records:>16}"
            )?;
        }
        Ok(())
    }

    fn write_histogram(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(highest) = self
            .histogram
            .iter()
            .map(|bucket| bucket.total.bytes.max(1))
            .max()
        else {
            return Ok(());
        };
        let width = duration(Duration::from_secs(self.bucket_seconds.unsigned_abs()));
        let legend = if self.already_done.objects > 0 {
            "; ░ is already done"
        } else {
            ""
        };
        writeln!(
            f,
            "\n  Uploads per {width} in UTC, from the first to the last{legend}"
        )?;
        let format = if self.bucket_seconds < 60 {
            "%F %T"
        } else {
            "%F %R"
        };
        let clock = |time: Timestamp| time.strftime(format);
        let longest = f
            .width()
            .unwrap_or(usize::MAX)
            .saturating_sub(LABEL_COLUMNS)
            .clamp(BAR_COLUMNS.0, BAR_COLUMNS.1);
        for bucket in &self.histogram {
            let cells = |bytes: u64| {
                (u128::from(bytes) * longest as u128).div_ceil(highest.into()) as usize
            };
            let all = cells(bucket.total.bytes);
            let done = cells(bucket.already_done.bytes);
            let bar = "░".repeat(done) + &"█".repeat(all - done);
            let amount = if bucket.total.objects == 0 {
                "gap".to_owned()
            } else {
                bucket.total.to_string()
            };
            writeln!(f, "  {} │{bar:<longest$} {amount}", clock(bucket.from))?;
        }
        for gap in &self.gaps {
            let length = duration(gap.from.duration_until(gap.until).unsigned_abs());
            writeln!(
                f,
                "  gap of {length}: no objects from {} until {}",
                clock(gap.from),
                clock(gap.until)
            )?;
        }
        match self.gap_count - self.gaps.len() {
            0 => Ok(()),
            more => writeln!(f, "  and {more} more, none longer"),
        }
    }

    fn write_conclusion(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "  to read:          {}", self.to_read)?;
        writeln!(f, "  already done:     {}", self.already_done)?;
        let advice = if self.cold.objects > 0 {
            " of those to read; restore them first"
        } else {
            ""
        };
        writeln!(f, "  in cold storage:  {}{advice}", self.cold)?;
        self.cold_keys
            .iter()
            .try_for_each(|key| writeln!(f, "    {}", key.escape_debug()))?;
        for (label, amount) in [
            ("ruled out:", self.ruled_out),
            ("other signals:", self.other_signals),
            ("other shards:", self.other_shards),
        ] {
            if amount.objects > 0 {
                writeln!(f, "  {label:<17} {amount}")?;
            }
        }
        match self.estimate.records.zip(self.estimate.seconds) {
            _ if self.to_read.objects == 0 => {}
            Some((count, seconds)) => {
                let time = duration(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
                writeln!(
                    f,
                    "  estimate:         {}, from a sample of {}",
                    records(count),
                    self.estimate.sampled
                )?;
                writeln!(
                    f,
                    "  duration:         {time} to read; a database often takes longer to store it"
                )?;
            }
            None => writeln!(f, "  estimate:         none, as no object could be sampled")?,
        }
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "  {}", freshet_model::escape::line(note)))
    }
}
