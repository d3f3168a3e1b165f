// The commands' JSON records, joined into one row for each kernel.

const parts = document.getElementById("parts");
const [quantize, compare, inspect, bench] = ["quantize", "compare", "inspect", "bench"].map((name) =>
  JSON.parse(document.getElementById(`${name}-data`)?.textContent ?? "null"),
);

// The largest element of an embedding means nothing, so neither does agreement on it.
const classifies = Object.entries(quantize?.outputs ?? {}).some(
  ([name, scores]) =>
    known(scores.agreement) && !quantize.kept.some((kept) => kept.output === name && kept.measure === "cosine"),
);

const COLOURS = { int8: "int8", uint8: "int8", float16: "fp16", float32: "fp32" };
const typeChip = (type) => chip(type.replace("float", "fp").toUpperCase(), COLOURS[type] ?? "other");

const CAUSES = {
  kernel: "The kernel disagrees with its specification. This is a fault in Octavo, not quantization noise.",
  clipping: "Most of its error is clipping: values fall outside the range of its Q.",
  rounding: "Most of its error is the rounding of its result to 8 bits.",
  weights: "Most of its error comes from its weights or their scales.",
  arithmetic: "Its arithmetic differs between the two sides.",
  unknown: "The other runtime's result differs from what this layer makes of the same input.",
  none: "Both sides give the same values.",
};

function kernelRows() {
  const rows = [];
  inspect.layers.forEach((layer, position) => {
    const row = (rows[layer.step] ??= { ...layer, layers: [], positions: [], macs: 0, bytes: 0 });
    row.layers.push(layer);
    row.positions.push(position);
    row.macs += layer.macs;
    row.bytes += layer.bytes;
  });
  for (const row of rows) {
    row.kind = row.layers.map((layer) => layer.kind).join(", ");
    row.nodes = row.layers.flatMap((layer) => layer.nodes);
    row.outputs = row.layers.at(-1).outputs;
    row.tops = row.ms && row.macs ? (2 * row.macs) / row.ms / 1e9 : undefined;
    row.gb_per_s = row.ms ? row.bytes / row.ms / 1e6 : undefined;
  }
  for (const error of compare?.layers ?? []) Object.assign(rows[error.steps.at(-1)] ?? {}, { error });
  return rows;
}

// Against another runtime, the layers are the stretches between the tensors that it gave.
function comparedRows() {
  const inOrder = [...compare.layers].sort((a, b) => a.steps.at(-1) - b.steps.at(-1));
  return inOrder.map((error, step) => {
    const overlaps = (layer) => layer.nodes.some((node) => error.nodes.includes(node));
    const positions = (inspect?.layers ?? []).flatMap((layer, position) => (overlaps(layer) ? [position] : []));
    return { step, name: error.name, kind: error.kind, nodes: error.nodes, layers: [], positions, error };
  });
}

function addTimes(rows) {
  const rowOfNode = new Map(rows.flatMap((row) => row.nodes.map((node) => [node, row])).reverse());
  for (const { layers, ...figures } of bench?.profile ?? []) Object.assign(rows[layers[0].step] ?? {}, figures);
  for (const kernel of bench?.reference?.profile ?? []) {
    const row = kernel.layers[0].nodes.map((node) => rowOfNode.get(node)).find(known);
    if (row) row.referenceMs = (row.referenceMs ?? 0) + kernel.ms;
  }
}

const rows = compare && !(inspect && compare.subject.device) ? comparedRows() : inspect ? kernelRows() : [];
addTimes(rows);
for (const row of rows) {
  const words = [
    row.name,
    row.module,
    row.kind,
    row.precision,
    row.tactic,
    row.reason,
    row.error?.cause,
    row.error?.tensor,
    ...row.nodes,
  ];
  row.searched = words.join("\n").toLowerCase();
}

const totalMs = sum(rows.map((row) => row.ms));
const byError = rows
  .filter((row) => row.error?.isolated.differing)
  .sort((a, b) => a.error.isolated_sqnr_db - b.error.isolated_sqnr_db);

/** How a layer's own error should strike the reader. */
function severity(error) {
  if (error.kernel_disagrees || error.isolated_sqnr_db < 15) return "bad";
  return error.isolated_sqnr_db < 25 ? "warn" : "good";
}

// The views follow one selected row and one search.
const select = (row, reveal) => document.dispatchEvent(new CustomEvent("row", { detail: { row, reveal } }));
const onSelect = (listener) => document.addEventListener("row", ({ detail }) => listener(detail.row, detail.reveal));
const search = (text) => document.dispatchEvent(new CustomEvent("query", { detail: text }));

function onSearch(listener) {
  document.addEventListener("query", ({ detail: text }) => {
    const words = text.toLowerCase().split(/\s+/);
    listener(new Set(rows.filter((row) => words.every((word) => row.searched.includes(word)))), text);
  });
}

function searchBox() {
  const box = html("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search layers and nodes",
    input: () => search(box.value),
  });
  onSearch((found, text) => box.value !== text && (box.value = text));
  return box;
}

const rowLink = (row, text = row.name) => html("button", { class: "link", click: () => select(row, true) }, text);
