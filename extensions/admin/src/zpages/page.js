"use strict";

const REFRESH_MS = 1000;
const RATE_READINGS = 6;
const RECENT_MS = 60000;
const ITEMS = { logs: "log_records", metrics: "metric_points", traces: "spans", rows: "rows" };
// The latest reports, oldest first.
let reports = [];

// Strings become text nodes, so no name or message is ever read as markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function count(number) {
  return number.toLocaleString("en", { maximumFractionDigits: number < 10 ? 1 : 0 });
}

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${count(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function duration(ms) {
  const units = [["d", 86400e3], ["h", 3600e3], ["min", 60e3]];
  const [name, length] = units.find(([, length]) => ms >= 2 * length) ?? ["s", 1e3];
  return `${Math.max(0, Math.floor(ms / length))} ${name}`;
}

function matching(report, name, labels = {}) {
  const fits = (sample) => Object.entries(labels).every(([key, value]) => sample.labels[key] === value);
  return report.samples.filter((sample) => sample.name === name && fits(sample));
}

function total(name, labels, report = reports.at(-1)) {
  return matching(report, name, labels).reduce((sum, sample) => sum + sample.value, 0);
}

function perSecond(name, labels) {
  const seconds = (reports.at(-1).time - reports[0].time) / 1000;
  return seconds > 0 ? (total(name, labels) - total(name, labels, reports[0])) / seconds : 0;
}

function flow(name, labels) {
  const rate = reports.length > 1 ? count(perSecond(name, labels)) : "…";
  return element("span", "", `${rate} /s `, element("span", "quiet", `· ${count(total(name, labels))} in all`));
}

function bar(label, value, most, isLimit = true) {
  const progress = element("progress", isLimit && value >= 0.9 * most ? "bad" : "");
  progress.max = most || 1;
  progress.value = value;
  return element("label", "quiet", label, progress);
}

function component(kind, id, signal, connectors) {
  const report = reports.at(-1);
  const parts = [];
  if (connectors.has(id) && kind !== "processor") {
    const way = kind === "receiver" ? "outgoing" : "incoming";
    const name = `otelcol_connector_${way}_items`;
    const labels = kind === "receiver" ? { connector: id } : { connector: id, otel_signal: signal };
    parts.push(element("span", "quiet", "connector"), matching(report, name, labels).length > 0 && flow(name, labels));
    kind = "connector";
  } else if (kind === "receiver") {
    parts.push(flow(`otelcol_receiver_accepted_${ITEMS[signal]}`, { receiver: id }));
    const refused = total(`otelcol_receiver_refused_${ITEMS[signal]}`, { receiver: id });
    parts.push(refused > 0 && element("span", "bad", `${count(refused)} refused`));
  } else if (kind === "processor") {
    parts.push(flow("otelcol_processor_outgoing_items", { processor: id, otel_signal: signal }));
  } else {
    const failed = total(`otelcol_exporter_send_failed_${ITEMS[signal]}`, { exporter: id });
    const [queued, room] = ["size", "capacity"].map((what) => total(`otelcol_exporter_queue_${what}`, { exporter: id, data_type: signal }));
    parts.push(flow(`otelcol_exporter_sent_${ITEMS[signal]}`, { exporter: id }));
    parts.push(failed > 0 && element("span", "bad", `${count(failed)} not stored`));
    parts.push(bar(`queue ${count(queued)} of ${count(room)}`, queued, room));
  }
  const error = report.errors.find((error) => error.kind === kind && error.id === id);
  const isRecent = error && report.time - error.time < RECENT_MS;
  parts.push(error && element("span", isRecent ? "bad" : "quiet", `${duration(report.time - error.time)} ago: ${error.text}`));
  return element("div", isRecent ? "card failing" : "card", element("strong", "", id), ...parts);
}

function pipelines(report) {
  const exporters = new Set(report.pipelines.flatMap((pipeline) => pipeline.exporters));
  // A receiver and an exporter may share an id. Only a real exporter has a queue.
  const isConnector = (id) => exporters.has(id) && matching(report, "otelcol_exporter_queue_capacity", { exporter: id }).length === 0;
  const connectors = new Set(report.pipelines.flatMap((pipeline) => pipeline.receivers).filter(isConnector));
  return report.pipelines.flatMap((pipeline) => {
    const stage = (kind, ids) => element("div", "stage", ...ids.map((id) => component(kind, id, pipeline.signal, connectors)));
    const processors = pipeline.processors.map((id) => stage("processor", [id]));
    const stages = [stage("receiver", pipeline.receivers), ...processors, stage("exporter", pipeline.exporters)];
    return [element("h3", "", pipeline.id), element("div", "pipeline", ...stages)];
  });
}

function replay({ labels }) {
  const of = (what) => total(`freshet_replay_${what}`, labels);
  const [done, all] = [of("done_bytes"), of("range_bytes")];
  const speed = perSecond("freshet_replay_done_bytes", labels);
  const left = all > done && speed > 0 ? `, about ${duration((1000 * (all - done)) / speed)} left` : "";
  const reached = of("partition_time_seconds");
  return element(
    "div",
    "card",
    element("strong", "", labels.receiver),
    element("span", "", `${count(of("objects_done"))} objects and ${count(of("records_delivered"))} records delivered`),
    of("objects_failed") > 0 && element("span", "bad", `${count(of("objects_failed"))} objects failed`),
    reached > 0 && element("span", "quiet", `at ${new Date(1000 * reached).toISOString().slice(0, 16).replace("T", " ")} UTC`),
    all > 0 ? bar(`${size(done)} of ${size(all)}${left}`, done, all, false) : element("span", "quiet", `${size(done)} read`),
  );
}

function journal({ labels }) {
  const [records, bytes, limit] = ["records", "bytes", "limit_bytes"].map((what) => total(`freshet_journal_${what}`, labels));
  const waiting = element("span", "", `${count(records)} records wait`);
  return element("div", "card", element("strong", "", `Journal of ${labels.owner}`), waiting, bar(`${size(bytes)} of ${size(limit)}`, bytes, limit));
}

function memory() {
  const [used, limit] = ["used", "limit"].map((what) => total(`freshet_memory_budget_${what}_bytes`));
  return element("div", "card", element("strong", "", "Memory for data"), bar(`${size(used)} of ${size(limit)}`, used, limit));
}

function section(title, children, className = "cards") {
  return children.length === 0 ? [] : [element("h2", "", title), element("div", className, ...children)];
}

function showState(text, isBad) {
  const state = document.getElementById("state");
  state.textContent = text;
  state.className = isBad ? "bad" : "";
}

function show(report) {
  // Counters begin again after a restart or a reload.
  reports = [...reports.filter((earlier) => earlier.up_since === report.up_since), report].slice(-RATE_READINGS);
  showState(report.not_ready.length > 0 ? "Not ready" : "Ready", report.not_ready.length > 0);
  document.getElementById("about").textContent = `version ${report.version}, up for ${duration(report.time - report.up_since)}`;
  document.querySelector("main").replaceChildren(
    ...report.not_ready.map((reason) => element("p", "bad", reason)),
    ...section("Replays", matching(report, "freshet_replay_objects_done").map(replay)),
    ...section("Pipelines", pipelines(report), ""),
    ...section("Room", [memory(), ...matching(report, "freshet_journal_records").map(journal)]),
  );
}

async function refresh() {
  try {
    const answer = await fetch("status.json", { signal: AbortSignal.timeout(5 * REFRESH_MS) });
    const report = await answer.json();
    // Someone may be copying an error.
    if (document.getSelection().isCollapsed) {
      show(report);
    }
    document.body.className = "";
  } catch {
    showState("The collector does not answer", true);
    document.body.className = "stale";
  }
  setTimeout(refresh, REFRESH_MS);
}

refresh();
