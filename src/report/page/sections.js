// The sections below the table. Each gives nothing if it has nothing to show.

function rangesView() {
  const card = (row) =>
    html(
      "figure",
      { class: "card" },
      html("figcaption", {}, rowLink(row), chip(decibels(row.error.isolated_sqnr_db), severity(row.error))),
      histogram(row.error.values.histogram, row.error.range),
      html(
        "small",
        {},
        `${row.error.clipped_share ? percent(row.error.clipped_share, 3) : "Nothing"} clipped · mostly ${row.error.cause} · in stored units`,
      ),
    );
  const cards = byError
    .filter((row) => row.error.range)
    .slice(0, 8)
    .map(card);
  return cards.length > 0 && html("div", { class: "grid" }, cards);
}

/** Three digits, and never below the value, so that what is shown passes. */
function roundedUp(value) {
  const unit = 10 ** (Math.floor(Math.log10(value)) - 2);
  return value && Number((Math.ceil((value / unit) * (1 + 1e-9)) * unit).toPrecision(3));
}

function sideTitles() {
  const twoModels = compare.subject.device && compare.subject.file !== compare.baseline.file;
  return quantize
    ? ["Float", "INT8"]
    : [compare.baseline, compare.subject].map((side) =>
        twoModels || !compare.subject.device ? fileName(side.file) : side.device,
      );
}

function picturesView() {
  const side = (image, index) => html("figure", {}, html("figcaption", {}, html("b", {}, sideTitles()[index])), image);
  const cards = [...parts.querySelectorAll("[data-picture]")].map((part) =>
    html(
      "div",
      { class: "card" },
      html("h3", {}, part.dataset.picture),
      html("div", { class: "grid thirds drawn" }, [...part.children].map(side)),
    ),
  );
  return cards.length > 0 && cards;
}

function outputView([name, output]) {
  const titles = sideTitles();
  // An attribute cannot hold control characters.
  const spelling = name.replace(/[\0-\x08\x0b-\x1f]/g, "\ufffd");
  const pictures = [...parts.querySelectorAll("[data-output]")].find((part) => part.dataset.output === spelling);
  const images = [...(pictures?.children ?? [])];
  const panel = (values, index) =>
    html(
      "figure",
      {},
      html(
        "figcaption",
        {},
        html("b", {}, titles[index] ?? "Difference"),
        index === 2 && pictures && html("small", {}, `white is ${digits(Number(pictures.dataset.full))}`),
      ),
      images[index],
      histogram(values.histogram),
      values.histogram.counts.length > 0 &&
        html(
          "small",
          {},
          `${digits(values.min)} to ${digits(values.max)} · mean ${digits(values.mean)} · std ${digits(values.std)}`,
        ),
    );
  const flags = (tolerance, other) =>
    known(output[`needed_${tolerance}`]) &&
    code(
      `--${tolerance} ${roundedUp(output[`needed_${tolerance}`])}${known(compare[other]) ? ` --${other} ${compare[other]}` : ""}`,
    );
  const [atol, rtol] = [flags("atol", "rtol"), flags("rtol", "atol")];
  return html(
    "div",
    { class: "card" },
    html("h3", {}, name, " ", typeChip(output.type), " ", !output.passed && chip("outside the tolerance", "bad")),
    facts([
      [
        "SQNR",
        `${decibels(output.sqnr_db)}, cosine ${output.cosine.toFixed(6)}, on ${plural(compare.samples, "sample")}`,
      ],
      ["Largest gap", extremeText(output.max_abs)],
      ["Other shape", output.mismatched_samples && plural(output.mismatched_samples, "sample")],
      ["Passes with", atol ? [atol, rtol && [" or ", rtol]] : "no tolerance"],
    ]),
    output.elements > 0 &&
      html("div", { class: "grid thirds" }, [output.baseline, output.subject, output.error].map(panel)),
  );
}

const outputsView = () =>
  Object.keys(compare?.outputs ?? {}).length > 0 && Object.entries(compare.outputs).map(outputView);

/** What the estimates are for, which need not be what the rest of the page was measured on. */
function estimateScope() {
  if (!quantize?.estimate) return "";
  const { device, shapes } = quantize.estimate;
  return `${Object.values(shapes).map(shapeText).join(", ")} on ${device}`;
}

function recipesView() {
  if (!quantize?.trials.length) return null;
  const best = largest(quantize.trials.map((trial) => trial.sqnr_db));
  const most = largest(quantize.trials.map((trial) => trial.samples));
  const detects = quantize.trials.some((trial) => known(trial.detections_kept));
  const line = (trial) => [
    trial.recipe,
    trial.accepted ? chip("kept", "good") : trial.samples < most && html("span", { class: "muted" }, `ended after ${trial.samples}`),
    meter(decibels(trial.sqnr_db), trial.sqnr_db / best, trial.accepted ? "good" : "other"),
    ...(classifies ? [points(trial.agreement)] : []),
    ...(detects ? [points(trial.detections_kept)] : []),
    milliseconds(trial.estimated_ms),
  ];
  const measures = [">SQNR", ...(classifies ? [">Agreement"] : []), ...(detects ? [">Detections kept"] : [])];
  return [
    html(
      "div",
      { class: "grid halves above" },
      trialChart("SQNR against time", (trial) => trial.sqnr_db, decibels),
      detects && trialChart("Detections kept against time", (trial) => trial.detections_kept, points),
    ),
    html(
      "div",
      { class: "card flush" },
      plainTable(["Recipe", "", ...measures, ">Estimated ms"], quantize.trials.map(line)),
    ),
  ];
}

function timingView() {
  if (!bench) return null;
  const line = (name, { mean, p50, p95, p99 }, throughput) => [
    name,
    ...[mean, p50, p95, p99].map(milliseconds),
    digits(throughput),
  ];
  const lines = (name, timing) =>
    timing
      ? [line(name, timing.latency_ms, timing.throughput), line(`${name}, with copies`, timing.host_latency_ms)]
      : [];
  const table = plainTable(
    ["Milliseconds", ">Mean", ">p50", ">p95", ">p99", ">Samples/s"],
    [...lines("Model", bench), ...lines("Reference", bench.reference)],
  );
  return html("div", { class: "card flush" }, table);
}

function findingsView() {
  if (!inspect?.target || inspect.target === "native") return null;
  const entry = ({ severity: kind, rule, message, cure, nodes }) =>
    html(
      "li",
      {},
      kind === "rejected" ? chip("Rejected", "bad") : chip("Caution", "warn"),
      html(
        "div",
        {},
        sentence(message),
        html("b", {}, " Cure: "),
        prose(`${cure}.`),
        nodes.length > 0 &&
          html(
            "details",
            {},
            html("summary", {}, `${rule}, at ${plural(nodes.length, "node")}`),
            nodes.map((node) => html("div", {}, code(node))),
          ),
      ),
    );
  const clean = html("li", {}, chip("Clean", "good"), html("span", {}, "The file breaks none of the rules."));
  return html(
    "div",
    { class: "card" },
    html("ul", { class: "pointers" }, inspect.findings.length ? inspect.findings.map(entry) : clean),
  );
}
