// The page, from the top.

function addSection(title, lead, content) {
  if (!content) return;
  const id = title.toLowerCase();
  document.querySelector("nav").append(html("a", { href: `#${id}` }, title));
  document
    .querySelector("main")
    .append(html("section", { id }, html("h2", {}, title), html("p", { class: "muted" }, lead), content));
}

function limitsText() {
  const { int8_tops: tops, gb_per_s: rate } = bench?.limits ?? {};
  const limits = [tops && `${digits(tops)} TOP/s in INT8`, rate && `${digits(rate)} GB/s from memory`].filter(Boolean);
  return limits.length ? ` The device's limits are ${limits.join(" and ")}.` : "";
}

document.querySelector("main").append(verdict(), html("div", { class: "grid halves" }, errorChart(), timeChart()));
if (rows.length) {
  addSection(
    "Graph",
    "The fused layers that really run, with edges coloured by type.",
    html("div", { class: "explorer" }, graphView(), detailsView()),
  );
  const own = compare ? " A layer's own SQNR leaves out the error that reached it." : "";
  addSection("Layers", `Click a heading to sort, or a row to see it in the graph.${own}${limitsText()}`, tableView());
  select(byError[0] ?? rows.find((row) => row.cure) ?? rows[0], false);
}
addSection(
  "Ranges",
  "The noisiest layers' results before their Q, in log counts. The band is the range chosen, and red is clipped.",
  rangesView(),
);
addSection("Pictures", "What each side finds in a few of the samples.", compare && picturesView());
addSection("Outputs", "Values on either side, and their difference, in log counts.", outputsView());
addSection("Recipes", `In the order tried, on samples that were kept for selection. Times are estimates, for ${estimateScope()}.`, recipesView());
addSection("Latency", "Of whole calls, with the input on the device and with the copies.", timingView());
addSection(
  "TensorRT",
  `The file against the rules of target ${inspect?.target}. It was not run on TensorRT.`,
  findingsView(),
);
