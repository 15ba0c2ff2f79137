//! A UDF of your own, run as Kapacitor's child: `@scale().field('v').by(2.0)` multiplies a field.

use freshet::udf::points::{BatchBuilder, Rows, Value};
use freshet::udf::{
    CancellationToken, HandlerError, RecordBatch, RecordBatchHandler, Udf, ValueType,
};

struct Scale {
    field: String,
    factor: f64,
}

impl RecordBatchHandler for Scale {
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        let mut scaled = BatchBuilder::new();
        for batch in &batches {
            for row in Rows::new(batch)?.iter() {
                let fields = row.fields().map(|(key, value)| match value.number() {
                    Some(number) if key == self.field => (key, Value::Double(number * self.factor)),
                    _ => (key, value),
                });
                scaled.push(row.head(), row.tags(), fields);
            }
        }
        scaled.finish()
    }
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let udf = Udf::stream("scale", |options| {
        Ok(Scale {
            field: options.required("field")?,
            factor: options.get("by")?.unwrap_or(1.0),
        })
    });
    let udf = udf
        .option("field", &[ValueType::String])
        .option("by", &[ValueType::Double]);
    udf.serve_stdio(&CancellationToken::new()).await
}
