// Error and time by layer, in one sortable table.

function tableColumns() {
  const slowest = largest(rows.map((row) => row.ms));
  const number = (title, value, format, hint) => ({
    title,
    value,
    hint,
    numeric: true,
    cell: (row) => format(value(row), row),
  });
  const errorMeter = (sqnr, row) => meter(decibels(sqnr), (50 - sqnr) / 50, severity(row.error));
  const limit = (value, unit) => value && `The device's limit is ${digits(value)} ${unit}`;
  const layerCell = (row) => [
    html("div", { class: "name", title: row.name }, row.module ?? row.name),
    html("small", { title: row.reason }, row.kind, row.reason && ` · ${row.reason}`),
  ];
  const causeCell = ({ error }) => (error.kernel_disagrees ? chip("wrong kernel", "bad") : error.cause);
  const columns = [
    { ...number("#", (row) => row.step, String), rising: true },
    { title: "Layer", value: (row) => row.module ?? row.name, cell: layerCell, rising: true },
    { title: "Type", value: (row) => row.precision, cell: (row) => typeChip(row.precision), rising: true },
    {
      ...number("Own SQNR", (row) => row.error?.isolated_sqnr_db, errorMeter, "With the baseline fed the same input"),
      rising: true,
    },
    { ...number("Accumulated", (row) => row.error?.sqnr_db, decibels, "With all the error before it"), rising: true },
    number(
      "Clipped",
      (row) => row.error?.range && row.error.clipped_share,
      (share) => (share ? percent(share, 3) : "0"),
    ),
    { title: "Cause", value: (row) => row.error?.cause, cell: causeCell, rising: true },
    number(
      "Time, ms",
      (row) => row.ms,
      (ms) => meter(milliseconds(ms), ms / slowest, "int8"),
    ),
    number("Reference", (row) => row.referenceMs, milliseconds, "The same nodes in the reference model, in ms"),
    number(
      "TOP/s",
      (row) => row.tops || undefined,
      (tops) => tops.toFixed(tops < 10 ? 3 : 0),
      limit(bench?.limits?.int8_tops, "TOP/s in INT8"),
    ),
    number(
      "GB/s",
      (row) => row.gb_per_s,
      (rate) => rate.toFixed(rate < 100 ? 1 : 0),
      limit(bench?.limits?.gb_per_s, "GB/s from memory"),
    ),
    number(
      "MACs",
      (row) => row.macs || undefined,
      (macs) => scaled(macs),
    ),
    !totalMs &&
      number(
        "Bytes",
        (row) => row.bytes,
        (bytes) => scaled(bytes, "B"),
      ),
  ];
  return columns.filter((column) => column && rows.some((row) => known(column.value(row))));
}

function tableView() {
  const columns = tableColumns();
  const align = (column) => (column.numeric ? "number" : undefined);
  const cell = (row, column) => html("td", { class: align(column) }, known(column.value(row)) && column.cell(row));
  const lines = new Map(
    rows.map((row) => [
      row,
      html(
        "tr",
        { click: () => select(row, true) },
        columns.map((column) => cell(row, column)),
      ),
    ]),
  );
  const body = html("tbody", {}, [...lines.values()]);

  const sortBy = (column, heading) => {
    const current = heading.getAttribute("aria-sort");
    const rising = current ? current === "descending" : column.rising;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
    // Rows without a value stay at the end, either way.
    const order = (a, b) => {
      const [x, y] = [column.value(a), column.value(b)];
      if (!known(x) || !known(y)) return known(y) - known(x);
      return (rising ? 1 : -1) * (column.numeric ? x - y : x.localeCompare(y, "en", { numeric: true }));
    };
    body.append(...[...rows].sort(order).map((row) => lines.get(row)));
  };
  const headings = columns.map((column, index) =>
    html(
      "th",
      { class: align(column), title: column.hint, click: () => sortBy(column, headings[index]) },
      html("button", {}, column.title),
    ),
  );
  headings[0].setAttribute("aria-sort", "ascending");

  const count = html("span", { class: "muted" }, plural(rows.length, "kernel"));
  onSearch((found) => {
    lines.forEach((line, row) => (line.hidden = !found.has(row)));
    count.textContent = `${found.size} of ${rows.length}`;
  });
  onSelect((selected) => lines.forEach((line, row) => line.classList.toggle("selected", row === selected)));
  const table = html("table", { class: "sortable" }, html("thead", {}, html("tr", {}, headings)), body);
  return html(
    "div",
    { class: "card flush" },
    html("div", { class: "tools" }, searchBox(), count),
    html("div", { class: "scroller tall" }, table),
  );
}
