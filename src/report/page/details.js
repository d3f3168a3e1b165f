// Everything about the selected layer.

function extremeText({ difference, position, baseline, subject }) {
  return (
    difference > 0 && `${digits(difference)} at [${position.join(", ")}]: ${digits(baseline)} became ${digits(subject)}`
  );
}

function channelsText(channels) {
  if (channels[0]?.error_share < 0.01) return "none has 1% of the error";
  return channels
    .slice(0, 3)
    .map((entry) => `${entry.channel} (${percent(entry.error_share, 0)})`)
    .join(", ");
}

function kernelText({ kernel, kernel_disagrees: disagrees }) {
  if (!kernel) return "";
  if (!kernel.differing) return "gives the same bytes";
  return `${disagrees ? "wrong" : "within its specification"}: ${percent(kernel.differing / kernel.elements, 2)} of values differ, at ${decibels(kernel.sqnr_db)}`;
}

function errorDetails(error) {
  return [
    html("h4", {}, "Error"),
    html("p", {}, CAUSES[error.cause]),
    histogram(error.values.histogram, error.range),
    html("p", { class: "muted" }, "The axis is in stored units, after any smoothing or centring. The figures below are in real units."),
    facts([
      ["Own SQNR", decibels(error.isolated_sqnr_db)],
      ["Accumulated", decibels(error.sqnr_db)],
      ["Cosine", error.isolated.cosine.toFixed(6)],
      ["Clipped", error.range && percent(error.clipped_share, 3)],
      ["Largest gap", extremeText(error.isolated.max_abs)],
      ["Relative", extremeText(error.isolated.max_rel)],
      ["Not finite", error.isolated.not_finite],
      ["Worst channels", channelsText(error.isolated.worst_channels)],
      ["Kernel check", kernelText(error)],
      ["Measured at", code(error.tensor)],
    ]),
  ];
}

function workDetails(row) {
  const beside = (value, unit, limit) =>
    value &&
    `${digits(value)} ${unit}${!limit ? "" : value > limit ? ", from a cache" : `, ${percent(value / limit, 0)} of the limit`}`;
  const tensors = (list) =>
    list?.length &&
    list.map(({ name, type, shape, layout }) =>
      html("div", { title: name }, typeChip(type), ` ${shapeText(shape)} `, html("span", { class: "muted" }, layout)),
    );
  return [
    html("h4", {}, "Work"),
    facts([
      ["Time", known(row.ms) && `${milliseconds(row.ms)} ms, ${percent(row.ms / totalMs)} of all`],
      ["Reference", row.referenceMs && `${milliseconds(row.referenceMs)} ms`],
      ["Arithmetic", beside(row.tops, "TOP/s", row.precision === "int8" && bench?.limits?.int8_tops)],
      ["Traffic", beside(row.gb_per_s, "GB/s", bench?.limits?.gb_per_s)],
      ["Size", [row.macs && `${scaled(row.macs)} MACs`, scaled(row.bytes, "B")].filter(Boolean).join(", ")],
      ["Reads", tensors(row.inputs)],
      ["Writes", tensors(row.outputs)],
      ["Tactic", row.tactic && code(row.tactic)],
      ["Nodes", row.nodes.length && row.nodes.map((node) => html("div", {}, code(node)))],
    ]),
  ];
}

function detailsView() {
  const panel = html("aside", { class: "card details" });
  const reasonOf = (layer) =>
    layer.reason &&
    html(
      "p",
      { class: "reason" },
      sentence(layer.reason),
      layer.cure && [html("b", {}, " Cure: "), prose(`${layer.cure}.`)],
    );
  onSelect((row, reveal) => {
    panel.replaceChildren();
    fill(panel, {}, [
      html("h3", {}, row.module ? `${row.module} (${row.name})` : row.name),
      html("p", { class: "muted" }, row.precision && [typeChip(row.precision), " "], row.kind),
      row.layers.map(reasonOf),
      row.error && errorDetails(row.error),
      workDetails(row),
    ]);
    if (reveal) panel.parentElement.scrollIntoView({ block: "nearest", behavior: "smooth" });
  });
  return panel;
}
