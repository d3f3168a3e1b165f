// The engine's graph: scroll or drag to move, and zoom with the buttons, a pinch, or Ctrl and the wheel.

function addBadges(box, row) {
  const badge = (y, text, kind) => box.append(svg("text", { class: `badge ${kind}`, x: 228, y }, text));
  if (row.error) badge(20, decibels(row.error.isolated_sqnr_db), severity(row.error));
  else if (known(row.ms)) badge(20, `${digits(row.ms, 2)} ms`, "");
  if (totalMs && row.ms)
    box.append(
      svg("rect", {
        class: "share",
        x: 16,
        y: 41,
        height: 2,
        width: (212 * row.ms) / largest(rows.map((other) => other.ms)),
      }),
    );
}

function dragToScroll(pane) {
  pane.addEventListener("pointermove", (event) => {
    if (event.pointerType === "mouse" && event.buttons === 1) pane.scrollBy(-event.movementX, -event.movementY);
  });
}

function graphView() {
  const picture = parts.querySelector("svg");
  if (!picture) return null;
  const pane = html("div", { class: "pane", tabindex: 0 }, picture);
  const size = picture.viewBox.baseVal;
  const boxes = [...picture.querySelectorAll(".layer")];
  const boxesOf = (row) => row.positions.map((position) => boxes[position]);
  for (const row of rows.filter((row) => row.positions.length)) {
    boxesOf(row).forEach((box) => box.addEventListener("click", () => select(row)));
    addBadges(boxesOf(row).at(-1), row);
  }

  let scale = 1;
  const zoomTo = (wanted) => {
    const before = scale;
    scale = clamp(wanted, 0.02, 3);
    const [x, y] = [pane.scrollLeft + pane.clientWidth / 2, pane.scrollTop + pane.clientHeight / 2];
    picture.setAttribute("width", size.width * scale);
    picture.setAttribute("height", size.height * scale);
    pane.scrollTo((x * scale) / before - pane.clientWidth / 2, (y * scale) / before - pane.clientHeight / 2);
  };
  const centre = (row) => {
    const [box, frame] = [boxesOf(row)[0]?.getBoundingClientRect(), pane.getBoundingClientRect()];
    if (box)
      pane.scrollBy(
        box.x + box.width / 2 - frame.x - frame.width / 2,
        box.y + box.height / 2 - frame.y - frame.height / 2,
      );
  };
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoomTo(scale * Math.exp(-clamp(event.deltaY, -40, 40) / 200));
  };
  pane.addEventListener("wheel", onWheel, { passive: false });
  dragToScroll(pane);

  const mark = (name, marked) => {
    boxes.forEach((box) => box.classList.remove(name));
    marked.flatMap(boxesOf).forEach((box) => box.classList.add(name));
  };
  onSelect((row, reveal) => {
    mark("selected", [row]);
    if (reveal !== undefined) centre(row);
  });
  const count = html("span", { class: "muted" });
  onSearch((found, text) => {
    mark(
      "dimmed",
      rows.filter((row) => !found.has(row)),
    );
    count.textContent = text.trim() && `${found.size} found`;
    if (text.trim() && found.size) select([...found][0], false);
  });

  const button = (label, title, action) => html("button", { title, "aria-label": title, click: action }, label);
  const tools = html(
    "div",
    { class: "tools" },
    searchBox(),
    count,
    html(
      "span",
      { class: "buttons" },
      button("−", "Zoom out", () => zoomTo(scale / 1.3)),
      button("+", "Zoom in", () => zoomTo(scale * 1.3)),
      button("Fit", "Show the whole graph", () =>
        zoomTo(Math.min(pane.clientWidth / size.width, pane.clientHeight / size.height)),
      ),
      button("1:1", "Actual size", () => zoomTo(1)),
    ),
  );
  const legend = html("div", { class: "key" }, ["int8", "float16", "float32"].map(typeChip), chip("other", "other"));
  return html("div", { class: "card viewer" }, tools, pane, legend);
}
