"""An application instrumented with the OpenTelemetry SDK: otlp_sdk.py grpc|http

It exports a span, a log record inside that span, and two metrics. The endpoint, certificates, headers and
compression come from the standard OTEL_EXPORTER_OTLP_* variables. The SDK reports failed exports on
standard error.
"""

import sys

from opentelemetry.exporter.otlp.proto.grpc import log_exporter as grpc_logs
from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as grpc_metrics
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_traces
from opentelemetry.exporter.otlp.proto.http import log_exporter as http_logs
from opentelemetry.exporter.otlp.proto.http import metric_exporter as http_metrics
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_traces
from opentelemetry.logs import SeverityNumber
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode

EXPORTERS = {
    "grpc": (grpc_logs.OTLPLogExporter, grpc_metrics.OTLPMetricExporter, grpc_traces.OTLPSpanExporter),
    "http": (http_logs.OTLPLogExporter, http_metrics.OTLPMetricExporter, http_traces.OTLPSpanExporter),
}
# Longer than any test, so that the metrics are exported once, at shutdown.
HOUR_MILLIS = 3_600_000


def main(protocol: str) -> None:
    log_exporter, metric_exporter, span_exporter = (make() for make in EXPORTERS[protocol])
    resource = Resource.create({"service.name": "checkout"})
    logs = LoggerProvider(resource=resource)
    logs.add_log_record_processor(BatchLogRecordProcessor(log_exporter))
    reader = PeriodicExportingMetricReader(metric_exporter, export_interval_millis=HOUR_MILLIS)
    metrics = MeterProvider(resource=resource, metric_readers=[reader])
    traces = TracerProvider(resource=resource)
    traces.add_span_processor(BatchSpanProcessor(span_exporter))

    with traces.get_tracer("shop").start_as_current_span("pay", kind=SpanKind.SERVER) as span:
        span.set_attribute("order.id", 2**53 + 1)
        span.set_status(StatusCode.ERROR, "declined")
        logs.get_logger("shop").emit(
            body="carte refusée 💳", severity_number=SeverityNumber.WARN, attributes={"amount": 12.5}
        )
    meter = metrics.get_meter("shop")
    meter.create_counter("orders").add(3, {"paid": False})
    latency = meter.create_histogram("latency", explicit_bucket_boundaries_advisory=[1, 10])
    for seconds in (0.5, 2, 4):
        latency.record(seconds)

    for provider in (logs, metrics, traces):
        provider.shutdown()


if __name__ == "__main__":
    main(sys.argv[1])
