//! `freshet search`: a replay that keeps no progress, and shows its records instead of storing them.

mod counts;
mod hit;
mod paint;
mod results;
mod sink;
mod waterfall;

use std::process::ExitCode;

use clap::Args;
use freshet_archive::Filter;
use freshet_archive::words::{objects, size};
use freshet_runtime::Summary;

use self::hit::{Presenter, Shape};
use self::paint::Paint;
use self::results::Results;
use crate::rehydrate::{Job, Purpose, Replay, Selection, total};
use crate::serve::{Audience, Run};
use crate::source::SourceArgs;
use crate::{Failure, NOT_ALL_DELIVERED, Usage, signals, terminal};

pub const EXAMPLES: &str = "\
Examples:
  freshet search s3://archive/otel timeout --from '3h ago' --service payment
  freshet search s3://archive/otel --from yesterday --severity error --count-by service
  freshet search s3://archive/otel --from yesterday --trace 4bf92f3577b34da6a3ce929d0e0e4736

The exit code is 0 if all of the range was searched, with or without matches, and 3 if not.";

#[derive(Args)]
pub struct Search {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    selection: Selection,
    /// Print a flat JSON object on each line
    #[arg(long)]
    json: bool,
    /// Print each record in full, as OTLP/JSON
    #[arg(long, conflicts_with_all = ["json", "count_by", "histogram"])]
    otlp: bool,
    /// Count the matches by service, severity, signal, body, trace, or an attribute's key
    #[arg(long, value_name = "FIELD")]
    count_by: Option<String>,
    /// Count the matches over time
    #[arg(long, conflicts_with = "count_by")]
    histogram: bool,
}

impl Search {
    fn shape(&self) -> Shape {
        match &self.count_by {
            Some(field) => Shape::CountBy(field.clone()),
            None if self.histogram => Shape::Histogram,
            None if self.json => Shape::Json,
            None if self.otlp => Shape::Otlp,
            None if !self.selection.trace.is_empty() => Shape::Waterfall,
            None => Shape::Line,
        }
    }
}

pub fn run(mut command: Search) -> Result<ExitCode, Failure> {
    signals::exit_with_reader();
    complete(&mut command.source, &mut command.selection)?;
    let search = Pass::run(
        &command.source,
        &command.selection,
        command.shape(),
        command.json,
    )?;
    let matches = search.results.finish()?;
    let summary = &search.summary;
    let count = match matches {
        0 => "nothing matched".to_owned(),
        1 => "1 match".to_owned(),
        count => format!("{count} matches"),
    };
    if search.was_stopped {
        terminal::err(format_args!(
            "stopped before the end of the range; until then, {count}\n"
        ));
        return Ok(ExitCode::from(NOT_ALL_DELIVERED));
    }
    let is_cut = command
        .selection
        .limit
        .is_some_and(|limit| matches >= limit.into());
    let read = total(summary, "objects_read");
    let ending = match (summary.is_complete(), is_cut) {
        (false, _) => " and in what could be read of the rest:",
        (true, true) => "; stopped at the limit",
        (true, false) => "",
    };
    let ruled_out = total(summary, "objects_ruled_out");
    let skipped = match ruled_out {
        0 => String::new(),
        count => format!(", {count} more ruled out unread"),
    };
    let fetched = size(total(summary, "bytes_fetched"));
    terminal::err(format_args!(
        "{count} in {} ({fetched} fetched{skipped}){ending}\n",
        objects(read)
    ));
    if read + ruled_out == 0 || !summary.is_complete() {
        let reading = summary
            .sections
            .iter()
            .filter(|section| section.figures.contains_key("objects_read"));
        let lines = reading.flat_map(|section| &section.details);
        // A search sends nothing, so advice on sending does not apply.
        for line in lines.filter(|line| !line.starts_with("no storage is set")) {
            let line = line.replace("not delivered", "not searched");
            terminal::err(format_args!("  {line}\n"));
        }
    }
    if matches == 0 {
        terminal::err(search.introduction);
    }
    Ok(match summary.is_complete() {
        true => ExitCode::SUCCESS,
        false => ExitCode::from(NOT_ALL_DELIVERED),
    })
}

/// Takes a text that follows the source into `selection`, and finds the traces that are wanted
/// whole.
pub fn complete(source: &mut SourceArgs, selection: &mut Selection) -> Result<(), Failure> {
    if selection.text.is_none() {
        selection.text = source.take_text();
        if let ([_, .., word], None) = (source.typed(), &selection.text)
            && !word.contains(['/', '.'])
        {
            terminal::err(format_args!(
                "{word} is read as a source. To look for that word, give it with --text\n"
            ));
        }
    }
    if !selection.whole_traces {
        return Ok(());
    }
    if source.is_stream() {
        return Err(Usage(
            "--whole-traces reads its source twice, so save the input in a file".into(),
        )
        .into());
    }
    // The second pass meets whatever this one could not read, and reports it.
    let first = Pass::run(source, selection, Shape::TraceId, false)?;
    let traces = first.results.into_traces()?;
    if first.was_stopped {
        return Err("stopped while looking for the traces of the matches".into());
    }
    selection.widen_to(traces);
    Ok(())
}

/// One reading of the range.
struct Pass {
    results: Results,
    summary: Summary,
    introduction: String,
    was_stopped: bool,
}

impl Pass {
    fn run(
        source: &SourceArgs,
        selection: &Selection,
        shape: Shape,
        is_json: bool,
    ) -> Result<Self, Failure> {
        let job = Job::of(selection.clone());
        let replay = Replay::new(source, &job, Vec::new(), Purpose::Searching)?;
        let paint = Paint::for_standard_output();
        let (hits, collecting) = Results::new(&shape, is_json, paint).collect();
        let presenter = Presenter {
            filter: Filter::new(&selection.filter()?)?,
            shape,
            paint,
        };
        let loaded = crate::load_with(&replay.sources, sink::instances(presenter, hits)?)?;
        let run = Run {
            sources: &replay.sources,
            restart: false,
            keep_running: false,
            audience: Audience::of_findings(),
        };
        let summary = run.to_end(loaded, || {})?;
        Ok(Self {
            results: collecting.end()?,
            introduction: replay.introduction(),
            was_stopped: signals::has_stopped(),
            summary,
        })
    }
}
