//! Drawing traces: each span under its parent with a bar for its time, and each log under its span.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::hit::{Hit, Place};
use super::paint::{self, Colour, Paint};

const LENGTH_COLUMNS: usize = 8;
/// Deeper spans are indented no further.
const MOST_INDENTS: usize = 12;

#[derive(Clone, Copy)]
struct Row<'a> {
    hit: &'a Hit,
    place: &'a Place,
}

/// `hits` are in the order of their times.
pub fn lines(hits: &[Hit], paint: Paint) -> Vec<String> {
    let mut traces: Vec<Vec<Row<'_>>> = Vec::new();
    let mut positions = HashMap::new();
    for row in hits.iter().filter_map(|hit| {
        Some(Row {
            hit,
            place: hit.place.as_deref()?,
        })
    }) {
        let position = *positions.entry(&row.place.trace_id).or_insert(traces.len());
        traces.resize_with(traces.len().max(position + 1), Vec::new);
        traces[position].push(row);
    }
    let drawn = Vec::from_iter(traces.iter().map(|rows| draw(rows, paint)));
    drawn.join(&String::new())
}

fn draw(rows: &[Row<'_>], paint: Paint) -> Vec<String> {
    let start = rows[0].hit.time;
    let ends = rows
        .iter()
        .map(|row| row.place.end.unwrap_or_default().max(row.hit.time));
    let whole = start..ends.max().unwrap_or(start);
    let tree = in_tree_order(rows);
    let labels = Vec::from_iter(tree.iter().map(|(depth, row)| label(*depth, *row, paint)));
    let widest = labels
        .iter()
        .map(|label| console::measure_text_width(label))
        .max();
    let room = paint.columns.max(40) - LENGTH_COLUMNS - 2;
    let label_columns = widest.unwrap_or_default().min(room * 3 / 4);
    let mut lines = vec![format!(
        "trace {}  {}  {}",
        rows[0].place.trace_id,
        paint::moment(start, 3),
        paint::length(whole.end - start)
    )];
    for ((_, row), label) in tree.iter().zip(labels) {
        let length = match row.place.end {
            Some(end) => paint::length(end.saturating_sub(row.hit.time)),
            None => String::new(),
        };
        let bar = bar(*row, &whole, room - label_columns, paint);
        lines.push(format!(
            "{} {length:>LENGTH_COLUMNS$} {bar}",
            paint::fitted(&label, label_columns)
        ));
    }
    lines
}

/// Each row once, with its depth. One whose parent is missing, or is its own descendant, is a root.
fn in_tree_order<'a>(rows: &[Row<'a>]) -> Vec<(usize, Row<'a>)> {
    let spans = rows.iter().map(|row| &*row.place.span_id);
    let spans: HashSet<&[u8]> = spans.filter(|id| !id.is_empty()).collect();
    let mut children = HashMap::<&[u8], Vec<usize>>::new();
    let mut roots = Vec::new();
    for (number, row) in rows.iter().enumerate() {
        match spans.contains(&*row.place.parent_id) {
            true => children
                .entry(&row.place.parent_id)
                .or_default()
                .push(number),
            false => roots.push(number),
        }
    }
    let mut is_drawn = vec![false; rows.len()];
    let mut tree = Vec::new();
    for root in roots.into_iter().chain(0..rows.len()) {
        let mut waiting = vec![(0, root)];
        while let Some((depth, number)) = waiting.pop() {
            if std::mem::replace(&mut is_drawn[number], true) {
                continue;
            }
            tree.push((depth, rows[number]));
            let below = children
                .remove(&*rows[number].place.span_id)
                .unwrap_or_default();
            waiting.extend(below.into_iter().rev().map(|child| (depth + 1, child)));
        }
    }
    tree
}

fn label(depth: usize, Row { hit, place }: Row<'_>, paint: Paint) -> String {
    let indent = "  ".repeat(depth.min(MOST_INDENTS));
    let colour = paint::of_severity(place.severity);
    match place.end {
        None => format!(
            "{indent}{}",
            paint.with(colour, format_args!("• {}", hit.text))
        ),
        Some(_) => {
            let service = paint.with(Colour::Cyan, &place.service);
            match place.severity {
                0 => format!("{indent}{service} {}", hit.text),
                _ => format!(
                    "{indent}{service} {}",
                    paint.with(colour, format_args!("✗ {}", hit.text))
                ),
            }
        }
    }
}

fn bar(Row { hit, place }: Row<'_>, whole: &Range<u64>, columns: usize, paint: Paint) -> String {
    let length = (whole.end - whole.start).max(1) as f64;
    let column =
        |time: u64| ((time.saturating_sub(whole.start) as f64 / length) * columns as f64) as usize;
    let first = column(hit.time).min(columns - 1);
    let mark = match place.end {
        None => paint.with(paint::of_severity(place.severity), "•"),
        Some(end) => {
            let colour = if place.severity == 0 {
                Colour::Blue
            } else {
                Colour::Red
            };
            paint.with(colour, "█".repeat(column(end).saturating_sub(first).max(1)))
        }
    };
    " ".repeat(first) + &mark
}
