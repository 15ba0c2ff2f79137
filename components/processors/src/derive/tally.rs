//! Counting what cost a rate, and telling the user.

use freshet_runtime::Section;

/// Warns when a thing first happens, and gives the total in the summary.
pub(super) struct Count {
    what: &'static str,
    advice: &'static str,
    pub total: usize,
}

impl Count {
    pub fn add(&mut self, more: usize) {
        if self.total == 0 && more > 0 {
            tracing::warn!("derive: there are {}; {}", self.what, self.advice);
        }
        self.total += more;
    }
}

pub(super) struct Tally {
    pub late: Count,
    pub clashing: Count,
    pub repeated: Count,
    pub out_of_order: Count,
    pub mixed: Count,
    pub unusable: Count,
    pub evicted: Count,
    pub hurried: Count,
}

impl Tally {
    pub fn add_to(&self, section: &mut Section) {
        let Self { late, clashing, repeated, out_of_order, mixed, unusable, evicted, hurried } = self;
        for count in [late, clashing, repeated, out_of_order, mixed, unusable, evicted, hurried] {
            if count.total > 0 {
                section.details.push(format!("{}: {}; {}", count.what, count.total, count.advice));
            }
        }
    }
}

impl Default for Tally {
    fn default() -> Self {
        let count = |what, advice| Count { what, advice, total: 0 };
        Self {
            late: count("late samples", "in a replay, a longer reorder_window gives them rates"),
            clashing: count(
                "samples with the time of another in their series",
                "if they belong to different log series, list what tells those apart under identity",
            ),
            repeated: count("samples that came twice", "the first has the rate"),
            out_of_order: count("samples no newer than the one before", "they get no rate"),
            mixed: count("samples of series that cannot be told apart", "they get no rate"),
            unusable: count("samples without a usable number or time", "they get no rate"),
            evicted: count("series forgotten for lack of room", "raise max_series"),
            hurried: count("records sent on before reorder_window had passed", "raise max_held_records"),
        }
    }
}
