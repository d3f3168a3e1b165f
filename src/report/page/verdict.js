// What the reader should know first: one line, the figures behind it, and what to look at.

const wrongKernels = byError.filter((row) => row.error.kernel_disagrees);
const rejections = (inspect?.findings ?? []).filter((finding) => finding.severity === "rejected");

function quantizeVerdict() {
  if (!quantize.output)
    return ["plain", "Ranges gathered", `From ${plural(quantize.fitted_samples, "sample")}. No model was written.`];
  const recipe = `Recipe: ${quantize.recipe}, fitted on ${plural(quantize.fitted_samples, "sample")}.`;
  if (!quantize.passed) return ["bad", "Rejected: the INT8 model failed its checks", recipe];
  if (!quantize.verified)
    return ["warn", "Unverified: it was not checked on real samples that it had not seen", recipe];
  const scope = `Judged against the float model on ${plural(quantize.samples, "other sample")}. ${recipe}`;
  if (quantize.verdict === "degraded") return ["warn", "Degraded: the INT8 model is short of good", scope];
  if (quantize.verdict === "unsure") return ["plain", "Passed, but the samples cannot rule out a loss", scope];
  return ["good", "Passed: the INT8 model meets its checks", scope];
}

function compareVerdict() {
  const side = ({ file, device }) => (compare.subject.file === compare.baseline.file ? device : fileName(file));
  const scope = `${side(compare.subject)} against ${side(compare.baseline)}, on ${plural(compare.samples, "sample")}.`;
  const reshaped = Object.values(compare.outputs).some((output) => output.mismatched_samples);
  if (compare.kernels_disagreeing) return ["bad", "A kernel disagrees with its specification", scope];
  if (!compare.passed) return ["bad", "Failed: an output is outside the tolerance", scope];
  if (known(compare.atol ?? compare.rtol)) return ["good", "Passed: every output is within the tolerance", scope];
  if (reshaped) return ["warn", "The outputs differ in shape", scope];
  if (!known(compare.sqnr_db)) return ["plain", `${plural(compare.layers.length, "layer")} compared`, scope];
  if (compare.sqnr_db >= IDENTICAL_DB) return ["good", "The outputs are the same", scope];
  return [
    compare.sqnr_db < 10 ? "bad" : compare.sqnr_db < 20 ? "warn" : "good",
    `The outputs differ, at an SQNR of ${decibels(compare.sqnr_db)}`,
    scope,
  ];
}

function benchVerdict() {
  const gain = bench.reference
    ? `, ${(bench.reference.latency_ms.p50 / bench.latency_ms.p50).toFixed(2)} times the reference's speed`
    : "";
  return [
    "plain",
    `${digits(bench.latency_ms.p50)} ms a call${gain}`,
    `The median of ${plural(bench.iterations, "call")}, with the input on the device.`,
  ];
}

function inspectVerdict() {
  const share = `${percent(inspect.int8_mac_share)} of multiply-accumulates run in INT8`;
  if (rejections.length) return ["bad", "TensorRT would reject this file", sentence(inspect.not_compiled ?? share)];
  const floats = inspect.layers.filter((layer) => layer.precision.startsWith("float")).length;
  return [
    inspect.int8_mac_share > 0.9 ? "good" : "warn",
    share,
    `${floats} of ${plural(inspect.layers.length, "layer")} read float.`,
  ];
}

// The worst output of each task.
function taskTiles() {
  const measures = [
    ["detections_kept", "Detections kept", points],
    ["mask_kept", "Mask kept", points],
    ["classes_kept", "Classes kept", points],
    ["cosine", "Cosine", (value) => value.toFixed(4)],
  ];
  return measures.flatMap(([measure, name, text]) => {
    const [worst] = (quantize?.kept ?? []).filter((kept) => kept.measure === measure).sort((a, b) => a.value - b.value);
    return worst ? [[name, text(worst.value), `likely ${text(worst.low)} to ${text(worst.high)}`]] : [];
  });
}

function tiles() {
  const accuracy = quantize ?? compare ?? {};
  const reference = bench?.reference?.latency_ms.p50;
  const entries = [
    ["Top-1", points(accuracy.top1), known(accuracy.reference_top1) && `float ${points(accuracy.reference_top1)}`],
    ...taskTiles(),
    ["Agreement", classifies && points(accuracy.agreement), "same class as float"],
    ["Output SQNR", decibels(accuracy.sqnr_db), `on ${plural(accuracy.samples ?? 0, "sample")}`],
    [
      "In INT8",
      inspect?.layers.length && percent(inspect.int8_mac_share),
      `of ${scaled(sum(rows.map((row) => row.macs)))} MACs`,
    ],
    [
      "Estimated time",
      quantize?.estimate && `${digits(quantize.estimate.ms)} ms`,
      `plain INT8 ${digits(quantize?.estimate?.plain_ms)} ms, for ${estimateScope()}`,
    ],
    [
      "Latency",
      bench ? `${digits(bench.latency_ms.p50)} ms` : totalMs && `${digits(totalMs)} ms`,
      bench ? `p99 ${digits(bench.latency_ms.p99)} ms` : "sum of the profile",
    ],
    ["Speed-up", reference && `${(reference / bench.latency_ms.p50).toFixed(2)}×`, `from ${digits(reference)} ms`],
    ["Throughput", !compare && bench && digits(bench.throughput), "samples a second"],
    [
      "Kernels",
      !quantize && rows.length && String(rows.length),
      inspect?.activation_bytes && `${scaled(inspect.activation_bytes, "B")} of activations`,
    ],
  ];
  const tile = ([name, value, note]) =>
    html("div", {}, html("span", {}, name), html("b", {}, value), html("small", {}, note));
  return html("div", { class: "tiles" }, entries.filter(([, value]) => value).map(tile));
}

function pointers() {
  const item = (kind, label, ...text) => html("li", {}, chip(label, kind), html("span", {}, text));
  const all = (texts, kind, label) => (texts ?? []).map((text) => item(kind, label, prose(sentence(text))));
  const [worst] = byError;
  const slowest = totalMs && rows.reduce((a, b) => ((b.ms ?? 0) > (a.ms ?? 0) ? b : a));
  const curable = rows.filter((row) => row.cure && row.macs).sort((a, b) => b.macs - a.macs);
  const harmful = [quantize?.most_harmful, compare?.most_harmful].find((names) => names?.length) ?? [];
  const nodeLink = (name) => {
    const row = rows.find((one) => one.nodes.includes(name));
    return row ? rowLink(row, name) : name;
  };
  return html(
    "ul",
    { class: "pointers" },
    all(quantize?.failures, "bad", "Failed"),
    wrongKernels
      .slice(0, 5)
      .map((row) => item("bad", "Wrong kernel", rowLink(row), ` (${row.error.tactic}). ${CAUSES.kernel}`)),
    all(
      rejections.map((finding) => finding.message),
      "bad",
      "TensorRT",
    ),
    all(quantize?.warnings, "warn", "Warning"),
    harmful.length > 0 &&
      item(
        quantize?.verdict === "good" ? "other" : "warn",
        "Most harmful",
        harmful.slice(0, 5).map((name, place) => [place > 0 && ", ", nodeLink(name)]),
        prose(". The outputs gain most if `--keep-float` leaves these in float."),
      ),
    all(quantize?.advice, "other", "Try"),
    worst &&
      !worst.error.kernel_disagrees &&
      item(
        severity(worst.error),
        "Noisiest",
        rowLink(worst),
        ` at ${decibels(worst.error.isolated_sqnr_db)}. ${CAUSES[worst.error.cause]}`,
      ),
    slowest &&
      item(
        "other",
        "Slowest",
        rowLink(slowest),
        ` takes ${milliseconds(slowest.ms)} ms, ${percent(slowest.ms / totalMs)} of the time.`,
      ),
    curable.length > 0 &&
      item(
        "fp32",
        "In float",
        rowLink(curable[0]),
        prose(`: ${curable[0].reason}. There is a cure for ${plural(curable.length, "layer")}.`),
      ),
    all(
      [...parts.querySelectorAll(".note")].map((note) => note.textContent),
      "other",
      "Note",
    ),
  );
}

function verdict() {
  const [kind, headline, scope] = (
    quantize ? quantizeVerdict : compare ? compareVerdict : bench ? benchVerdict : inspectVerdict
  )();
  const { device, shapes } = bench ?? inspect ?? quantize ?? compare.subject;
  const inputs = Object.entries(shapes ?? {}).map(([name, shape]) => `${name} ${shapeText(shape)}`);
  return html(
    "section",
    { id: "verdict", class: `card ${kind}` },
    html("h2", {}, headline),
    html("p", { class: "muted" }, scope, html("br"), [device, ...inputs].join(" · ")),
    tiles(),
    pointers(),
  );
}
