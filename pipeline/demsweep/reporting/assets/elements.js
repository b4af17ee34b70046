// Building the page. Names only ever become text nodes, so markup in a name stays text.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const range = (count) => Array.from({ length: count }, (_, index) => index);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const finite = (values) => values.filter(Number.isFinite);
const greatest = (values, least = 0) => values.reduce((a, b) => Math.max(a, b), least);
const clipped = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
const whole = (count) => count.toLocaleString("en");

function filled(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false) node.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(byId("patterns").namespaceURI, tag), attributes, children);

function shown(value, digits = 4) {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "–" : value > 0 ? "∞" : "−∞";
  const size = Math.abs(value), short = Number(value.toPrecision(digits));
  if (size >= 1e4 && size < 1e9) return whole(Math.round(value)).replace("-", "−");
  return (size && (size < 1e-4 || size >= 1e9) ? short.toExponential() : String(short)).replace(/^-/, "−");
}

// Both end at the error's second digit, since later ones are noise.
function withError(value, error) {
  const places = 1 - Math.floor(Math.log10(error)), plain = places >= 0 && places <= 7 && Math.abs(value) < 1e6;
  const [first, second] = plain ? [value, error].map((it) => it.toFixed(places).replace("-", "−")) : [shown(value), shown(error, 2)];
  return [first, Number.isFinite(error) && html("small", {}, ` ± ${second}`)];
}

const sign = (decider, attributes = {}) => svg("path", { d: decider.sign, fill: decider.colour, ...attributes });
const who = (decider) =>
  html("span", { class: "who", title: decider.name },
    svg("svg", { class: "sign", viewBox: "-7 -7 14 14", "aria-hidden": true }, sign(decider)), html("bdi", {}, decider.short));
const figure = (title, remark, ...content) =>
  html("figure", {}, html("figcaption", {}, title, remark && html("small", {}, ` ${remark}`)), content);
const note = (text) => html("p", { class: "note" }, text);

function table(titles, rows, attributes = {}) {
  const cell = (it) => (it instanceof HTMLTableCellElement ? it : html("td", {}, it));
  return html("div", { class: "scroll", tabindex: 0 }, html("table", attributes,
    html("thead", {}, html("tr", {}, titles.map((it) => html("th", { scope: "col" }, it)))),
    html("tbody", {}, rows.map(([first, ...rest]) => html("tr", {}, html("th", { scope: "row" }, first), rest.map(cell))))));
}

// A control shows the state again whenever that changes, since several may stand for one thing.
const watchers = [];
const watch = (update) => watchers.push(update);
const refresh = () => watchers.forEach((update) => update());

function dropdown(title, options, get, set) {
  const select = html("select", { onchange: () => { set(Number(select.value)); refresh(); } },
    options.map(([value, text]) => html("option", { value }, text)));
  watch(() => { select.value = get(); });
  return html("label", {}, html("span", {}, title), select);
}

function checkbox(content, get, set) {
  const box = html("input", { type: "checkbox", onchange: () => { set(box.checked); refresh(); } });
  watch(() => { box.checked = get(); });
  return html("label", {}, box, content);
}

// A place on a grid. Values are stored with the last axis running fastest.
class Cursor {
  constructor(axes) {
    this.axes = axes;
    this.at = axes.map((axis) => (axis.labels.length - 1) >> 1);
    this.size = axes.reduce((size, axis) => size * axis.labels.length, 1);
  }

  position(moves = {}) {
    return this.axes.reduce((position, axis, index) => position * axis.labels.length + (moves[index] ?? this.at[index]), 0);
  }

  read(values, row, moves) {
    return Number(values[row * this.size + this.position(moves)]);
  }

  describe(without = [], moves = {}) {
    const parts = this.axes.map((axis, index) => `${axis.name} = ${axis.labels[moves[index] ?? this.at[index]]}`);
    return parts.filter((_, index) => !without.includes(index)).join(", ");
  }

  where(without = []) {
    return this.describe(without) && `at ${this.describe(without)}`;
  }

  move(moves) {
    Object.assign(this.at, moves);
    refresh();
  }

  sliders(isHidden = () => false) {
    return this.axes.map((axis, index) => {
      const oninput = () => this.move({ [index]: Number(input.value) });
      const input = html("input", { type: "range", min: 0, max: axis.labels.length - 1, "aria-label": axis.name, oninput });
      const output = html("output"), label = html("label", {}, html("span", { title: axis.name }, axis.name), input, output);
      watch(() => {
        input.value = this.at[index];
        input.disabled = axis.labels.length < 2;
        input.setAttribute("aria-valuetext", (output.textContent = axis.labels[this.at[index]]));
        label.hidden = isHidden(index);
      });
      return label;
    });
  }
}

// A part of the page that is built again on each change. Its charts are drawn once they know their width.
// If it depends on little, `inputs` lists that, and spares it the other changes.
function live(build, inputs) {
  const holder = html("div");
  let builtFor;
  watch(() => {
    const now = inputs && String([innerWidth, inputs()]);
    if (now && now === builtFor) return;
    builtFor = now;
    holder.replaceChildren(html("div", {}, build()));
    const charts = [...holder.querySelectorAll(".chart")], widths = charts.map((it) => it.getBoundingClientRect().width);
    charts.forEach((it, index) => it.draw(Math.max(widths[index], 130)));
  });
  return holder;
}

function showTip(event, text) {
  const tip = byId("tip");
  tip.textContent = text;
  tip.hidden = false;
  const { width, height } = tip.getBoundingClientRect();
  tip.style.left = `${clamp(event.clientX + 14, 4, document.documentElement.clientWidth - width - 4)}px`;
  tip.style.top = `${event.clientY + height + 20 > innerHeight ? event.clientY - height - 10 : event.clientY + 14}px`;
}
