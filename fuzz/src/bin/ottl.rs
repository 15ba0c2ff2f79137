//! OTTL: any text is compiled or refused clearly, and what it does to data leaves valid OTLP.
//!
//! Each line of an input is tried as a statement and as a condition, in every context.

#![no_main]

use std::convert::Infallible;
use std::sync::LazyLock;

use freshet_codec::{Limits, decode_json, decode_protobuf, encode_protobuf};
use freshet_model::Data;
use freshet_ottl::{CompileError, Condition, Context, Statement, for_each, infer_context};

const CONTEXTS: [Context; 7] = {
    use Context::{DataPoint, Log, Metric, Resource, Scope, Span, SpanEvent};
    [Resource, Scope, Span, SpanEvent, Metric, DataPoint, Log]
};

/// Each line may double a value, and so many cannot reach the limit on the size of a request.
const MAX_LINES: usize = 4;

static SAMPLES: LazyLock<Vec<Data>> = LazyLock::new(|| {
    let requests = r#"
        {"resourceLogs":[{"scopeLogs":[{"logRecords":[{"timeUnixNano":"1700000000000000000",
          "body":{"stringValue":"{\"id\":12} é"},"attributes":[{"key":"s","value":{"stringValue":"a=1 b=2"}},
          {"key":"l","value":{"arrayValue":{"values":[{"intValue":"1"},{"doubleValue":0.5}]}}}]}]}]}]}
        {"resourceSpans":[{"scopeSpans":[{"spans":[{"traceState":"a=1","events":[{},{}]}]}]}]}
        {"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"gauge":{"dataPoints":[{"asInt":"1"}]}},
          {"histogram":{"aggregationTemporality":1,"dataPoints":[{"sum":1}]}},
          {"exponentialHistogram":{"dataPoints":[{}]}},{"summary":{"dataPoints":[{"quantileValues":[{}]},{}]}}]}]}]}"#;
    decode_json(requests.as_bytes(), &Limits::default()).expect("valid OTLP")
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut samples = SAMPLES.clone();
    for line in text.lines().take(MAX_LINES) {
        if accepted(infer_context(line)).is_some() {
            CONTEXTS
                .into_iter()
                .for_each(|context| run(line, context, &mut samples));
        }
    }
    for data in samples {
        let mut bytes = Vec::new();
        encode_protobuf(&data, &mut bytes);
        let read = decode_protobuf(&bytes, data.signal(), &Limits::default()).expect("valid OTLP");
        assert_eq!(read.records(), data.records());
    }
});

fn accepted<T>(outcome: Result<T, CompileError>) -> Option<T> {
    outcome
        .inspect_err(|error| assert!(error.to_string().ends_with('^'), "{error}"))
        .ok()
}

fn run(line: &str, context: Context, samples: &mut [Data]) {
    let statement = accepted(Statement::compile(line, context));
    let condition = accepted(Condition::compile(line, context));
    assert!(
        statement.is_none() || condition.is_none(),
        "no text is both"
    );
    let Some(data) = samples
        .iter_mut()
        .find(|data| context.occurs_in(data.signal()))
    else {
        return;
    };
    let Ok(()) = for_each(data, context, |item| {
        let ran = statement.as_ref().map(|statement| statement.run(item));
        if let Some(Err(error)) = ran.or(condition.as_ref().map(|condition| condition.holds(item)))
        {
            assert!(!error.to_string().is_empty());
        }
        Ok::<_, Infallible>(())
    });
}
