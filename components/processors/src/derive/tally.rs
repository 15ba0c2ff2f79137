//! Counting what cost a rate, and telling the user.

/// Warns when a thing first happens, and gives the total at the end of the run.
pub(super) struct Count {
    what: &'static str,
    advice: &'static str,
    total: usize,
}

impl Count {
    pub fn add(&mut self, more: usize) {
        if self.total == 0 && more > 0 {
            tracing::warn!("derive: there are {}; {}", self.what, self.advice);
        }
        self.total += more;
    }
}

impl Drop for Count {
    fn drop(&mut self) {
        if self.total > 0 {
            tracing::warn!("derive: {}: {}", self.what, self.total);
        }
    }
}

pub(super) struct Tally {
    pub late: Count,
    pub repeated: Count,
    pub unusable: Count,
    pub evicted: Count,
    pub hurried: Count,
}

impl Default for Tally {
    fn default() -> Self {
        let count = |what, advice| Count { what, advice, total: 0 };
        Self {
            late: count("late samples", "a longer reorder_window would give them rates"),
            repeated: count(
                "samples that repeat a time in their series",
                "if they belong to different log series, list what tells those apart under identity",
            ),
            unusable: count("samples without a usable number or time", "they get no rate"),
            evicted: count("series forgotten for lack of room", "raise max_series"),
            hurried: count("records sent on before reorder_window had passed", "raise max_held_records"),
        }
    }
}
