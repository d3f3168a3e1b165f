// Histograms, the recipes that were tried, and the layers side by side in the order in which they run.

/** Counts are on a log scale, or the tails that decide a range could not be seen. */
function histogram({ low, high, counts }, range) {
  const [width, height, margin] = [300, 84, 4];
  if (!counts.length) return html("p", { class: "muted" }, "No finite values.");
  const [left, right] = [Math.min(low, range?.[0] ?? low), Math.max(high, range?.[1] ?? high)];
  const x = (value) => margin + ((value - left) / (right - left)) * (width - 2 * margin);
  const [step, top] = [(high - low) / counts.length, Math.log1p(largest(counts))];

  const bars = counts.map((count, bin) => {
    const [from, to] = [low + bin * step, low + (bin + 1) * step];
    const tall = (Math.log1p(count) / top) * (height - 8);
    const outside = range && (to < range[0] || from > range[1]);
    const box = { x: x(from), y: height - tall, width: Math.max(x(to) - x(from) - 0.4, 0.4), height: tall };
    const tip = svg("title", {}, `${digits(from)} to ${digits(to)}: ${count.toLocaleString("en")}`);
    return count > 0 && svg("rect", { ...box, class: outside ? "bar bad" : "bar" }, tip);
  });
  const band = range && [
    svg("rect", { class: "band", x: x(range[0]), width: x(range[1]) - x(range[0]), height }),
    range.map((end) => svg("path", { class: "bound", d: `M${x(end)} 0V${height}` })),
  ];
  // The ends of the range come first, and a label is left out where it would touch an earlier one.
  const placed = [];
  const labels = [...(range ?? []), left, right, ...(left < 0 && right > 0 ? [0] : [])].map((value, index) => {
    if (placed.some((other) => Math.abs(other - x(value)) < 46)) return null;
    placed.push(x(value));
    const anchor = x(value) < 20 ? "start" : x(value) > width - 20 ? "end" : "middle";
    const style = range && index < 2 ? "strong" : undefined;
    return svg("text", { x: x(value), y: height + 13, "text-anchor": anchor, class: style }, digits(value));
  });
  const axis = svg("path", { class: "axis", d: `M0 ${height}H${width}` });
  return svg("svg", { class: "chart", viewBox: `0 0 ${width} ${height + 17}`, role: "img" }, band, bars, axis, labels);
}

/** A dot for each recipe that was tried. A line joins those that were kept, and ends at the result. */
function trialChart(title, valueOf, textOf) {
  const [width, height, left, right, top, bottom] = [420, 220, 52, 32, 10, 20];
  const trials = quantize.trials.filter((trial) => known(valueOf(trial)));
  const plain = quantize.estimate?.plain_ms ?? trials[0].estimated_ms;
  const axis = (values, leastSpan, from, to) => {
    const low = Math.min(...values);
    const span = Math.max(Math.max(...values) - low, leastSpan);
    const place = (value) => from + ((value - low) / span) * (to - from);
    return [place, [low, low + span / 2, low + span]];
  };
  const [x, times] = axis([plain, ...trials.map((trial) => trial.estimated_ms)], plain / 10 || 1, left + 8, width - right);
  const [y, values] = axis(trials.map(valueOf), 1, height - bottom - 8, top);
  const kept = trials.filter((trial) => trial.accepted);
  const dot = (trial) =>
    svg(
      "circle",
      {
        class: trial.accepted ? "trial kept" : "trial",
        cx: x(trial.estimated_ms),
        cy: y(valueOf(trial)),
        r: trial === kept.at(-1) ? 5 : 3,
      },
      svg("title", {}, `${trial.recipe}\n${textOf(valueOf(trial))} on ${plural(trial.samples, "sample")}, ${digits(trial.estimated_ms)} ms`),
    );
  const path = kept.map((trial) => `${x(trial.estimated_ms)},${y(valueOf(trial))}`).join(" ");
  return html(
    "figure",
    { class: "card" },
    html("figcaption", {}, html("b", {}, title), html("span", { class: "muted" }, "large dot: the result · dashes: plain INT8")),
    svg(
      "svg",
      { class: "chart wide", viewBox: `0 0 ${width} ${height}`, role: "img" },
      values.map((value) => [
        svg("path", { class: "axis", d: `M${left} ${y(value)}H${width - right}` }),
        svg("text", { x: left - 6, y: y(value) + 3, "text-anchor": "end" }, textOf(value)),
      ]),
      times.map((ms) => svg("text", { x: x(ms), y: height - 4, "text-anchor": "middle" }, `${digits(ms)} ms`)),
      svg("path", { class: "bound", d: `M${x(plain)} ${top}V${height - bottom}` }),
      svg("polyline", { points: path }),
      [...trials.filter((trial) => !trial.accepted), ...kept].map(dot),
    ),
  );
}

/** `barOf` gives a row's height from 0 to 1, its colour and its label; `lineOf` a second height. */
function layerChart(title, legend, ticks, barOf, lineOf) {
  const columns = rows.map((row) => {
    const bar = barOf(row);
    const fillOf = bar && html("i", { class: bar.colour, style: `height:${100 * clamp(bar.height, 0.01, 1)}%` });
    return html("div", { title: `${row.name}\n${bar?.label ?? ""}`, click: () => select(row, true) }, fillOf);
  });
  onSelect((selected) =>
    columns.forEach((column, step) => column.classList.toggle("selected", rows[step] === selected)),
  );

  const points = rows.flatMap((row, step) =>
    known(lineOf?.(row)) ? [`${step + 0.5},${1 - clamp(lineOf(row), 0, 1)}`] : [],
  );
  const line = svg(
    "svg",
    { viewBox: `0 0 ${rows.length} 1`, preserveAspectRatio: "none" },
    svg("polyline", { points: points.join(" ") }),
  );
  const grid = ticks.map(([height, label]) => html("span", { style: `bottom:${100 * height}%` }, html("b", {}, label)));
  return html(
    "figure",
    { class: "card" },
    html("figcaption", {}, html("b", {}, title), html("span", { class: "muted" }, legend)),
    html("div", { class: "plot" }, grid, html("div", { class: "columns" }, columns), line),
  );
}

function errorChart() {
  if (!byError.length) return null;
  // Higher is worse, so the axis runs from a clean signal at the bottom to noise at the top.
  const worst = Math.min(0, 10 * Math.floor(Math.max(byError[0].error.isolated_sqnr_db, -40) / 10));
  const best = Math.max(60, 20 * Math.ceil(byError[byError.length >> 1].error.isolated_sqnr_db / 20 + 0.5));
  const height = (sqnr) => (best - sqnr) / (best - worst);
  return layerChart(
    "Error by layer",
    "bars: its own · line: accumulated",
    [best, (best + worst) / 2, worst].map((sqnr) => [height(sqnr), `${sqnr} dB`]),
    ({ error }) =>
      error && {
        height: height(error.isolated_sqnr_db),
        colour: severity(error),
        label: decibels(error.isolated_sqnr_db),
      },
    ({ error }) => error && height(error.sqnr_db),
  );
}

function timeChart() {
  if (!totalMs) return null;
  const most = largest(rows.flatMap((row) => [row.ms, row.referenceMs]));
  return layerChart(
    "Time by layer",
    bench?.reference?.profile ? "bars: this model · line: the reference" : "coloured by type",
    [0, 0.5, 1].map((share) => [share, `${digits(share * most, 2)} ms`]),
    (row) =>
      known(row.ms) && {
        height: row.ms / most,
        colour: COLOURS[row.precision] ?? "other",
        label: `${milliseconds(row.ms)} ms`,
      },
    (row) => row.referenceMs && row.referenceMs / most,
  );
}
