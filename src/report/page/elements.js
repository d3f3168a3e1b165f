// Elements and numbers. Text only ever enters the page as text nodes and attributes, never as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const known = (value) => value !== undefined && value !== null;
const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const largest = (values) => values.reduce((most, value) => (value > most ? value : most), 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const sentence = (text) => text && text[0].toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const fileName = (path) => path.split("/").pop();
const IDENTICAL_DB = 200;

function digits(value, count = 3) {
  if (!known(value)) return "";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e7)) return value.toExponential(count - 1);
  return size >= 10 ** count ? Math.round(value).toLocaleString("en") : String(Number(value.toPrecision(count)));
}

const decibels = (value) => (!known(value) ? "" : value >= IDENTICAL_DB ? "same" : `${value.toFixed(1)} dB`);
const percent = (share, places = 1) => (known(share) ? `${(100 * share).toFixed(places)}%` : "");
const points = (value) => known(value) && `${value.toFixed(1)}%`;
const milliseconds = (value) => (known(value) ? value.toFixed(value < 1 ? 4 : value < 100 ? 2 : 0) : "");

function scaled(value, unit = "") {
  if (!value) return "";
  const power = clamp(Math.floor(Math.log10(value) / 3), 0, 4);
  return `${digits(value / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}${unit}`.trim();
}

const shapeText = (shape) => shape.map((size) => (size < 0 ? "?" : size)).join("×") || "scalar";
const code = (text) => html("code", {}, text);
const chip = (text, kind) => html("span", { class: `chip ${kind}` }, text);

/** Messages mark commands with backticks. */
const prose = (text) => text.split("`").map((piece, index) => (index % 2 ? code(piece) : piece));

const facts = (pairs) =>
  html(
    "dl",
    {},
    pairs.filter(([, value]) => value).map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]),
  );

function plainTable(headings, rows) {
  const align = (column) => ({ class: headings[column].startsWith(">") ? "number" : undefined });
  const head = html(
    "tr",
    {},
    headings.map((text, column) => html("th", align(column), text.replace(">", ""))),
  );
  const body = rows.map((cells) =>
    html(
      "tr",
      {},
      cells.map((cell, column) => html("td", align(column), cell)),
    ),
  );
  return html("div", { class: "scroller" }, html("table", {}, html("thead", {}, head), html("tbody", {}, body)));
}

/** A figure with a bar behind it. */
const meter = (text, share, kind) =>
  html(
    "span",
    { class: "meter" },
    html("i", { class: kind, style: `width:${100 * clamp(share, 0, 1)}%` }),
    html("b", {}, text),
  );
