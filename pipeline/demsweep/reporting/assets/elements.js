// Building the page. Names only ever become text nodes, so markup in a name stays text.

function filled(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false && value !== undefined) node.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(byId("patterns").namespaceURI, tag), attributes, children);

const note = (text) => html("p", { class: "note" }, text);
const button = (text, onclick, attributes = {}) => html("button", { type: "button", onclick, ...attributes }, text);
const sign = (look, attributes = {}) => svg("path", { d: look.sign, fill: look.colour, ...attributes });
const who = (look) =>
  html("span", { class: "who", title: look.title },
    svg("svg", { class: "sign", viewBox: "-7 -7 14 14", "aria-hidden": true }, sign(look)), html("bdi", {}, look.short));

// `content` is a chart or a table, which knows how it can be saved.
function figure(title, remark, content, ...after) {
  const tools = Object.entries(content.savers).map(([name, save]) =>
    button(name, (event) => save(title, remark, event.currentTarget), { title: name === "Copy" ? "Copy the table" : `Save as ${name}` }));
  return html("figure", {},
    html("figcaption", {}, html("span", {}, title, remark && [" ", html("small", {}, remark)]), html("span", { class: "tools" }, tools)),
    content.keys?.length > 0 && legend(content.keys), content, after);
}

// A key of a legend is a text, and a function that draws its sample in a box of 30 by 16.
const sample = (key) => svg("svg", { width: 30, height: 16, "aria-hidden": true }, key.draw());
const legend = (keys) => html("div", { class: "legend" }, keys.map((key) => html("span", {}, sample(key), html("bdi", {}, key.text))));

// A cell is a text, or what it shows and the `raw` values that a CSV file gets, by the suffix of their column.
const deciderCell = (decider) => ({ content: who(deciders[decider]), raw: { "": deciders[decider].title } });
const numberCell = (value, text = shown(value, 4)) => ({ content: text, raw: { "": value } });
const countCell = (count) => numberCell(count, Number.isNaN(count) ? "–" : whole(count));
const intervalCell = (found) => ({ content: intervalText(found), raw: { " low": found.low, " high": found.high } });
const estimateCell = ({ value, stderr, low, high }) => ({
  // Runs that all agree have a standard error of 0, and one run has none. The interval says what they leave open.
  content: [roundedTo(value, stderr), html("small", {}, stderr > 0 ? ` ± ${roundedTo(stderr, stderr)}`
    : Number.isFinite(value) && low < high && (low === value ? ` (up to ${shown(high, 2)})` : ` (${intervalText({ low, high })})`))],
  raw: { "": value, " stderr": stderr },
});

function table(titles, given, attributes = {}) {
  const rows = given.map((row) => row.map((cell) => (typeof cell === "string" ? { content: cell, raw: { "": cell } } : cell)));
  const cell = ({ content, attributes: own }, column) =>
    (column ? html("td", { "data-title": titles[column], ...own }, html("span", {}, content)) : html("th", { scope: "row" }, content));
  const node = html("div", { class: "table" }, html("table", attributes,
    html("thead", {}, html("tr", {}, titles.map((title) => html("th", { scope: "col" }, title)))),
    html("tbody", {}, rows.map((row) => html("tr", {}, row.map(cell))))));
  node.savers = { CSV: (title, remark) => saveCsv(`${title} ${remark}`, titles, rows), Copy: (title, remark, tool) => copyTable(node, tool) };
  return node;
}

function dropdown(title, options, get, set) {
  const select = html("select", { "aria-label": title, autocomplete: "off", onchange: () => set(Number(select.value)) });
  watch(() => {
    const now = options();
    if (String(now) !== select.listed) select.replaceChildren(...now.map(([value, text]) => html("option", { value }, text)));
    select.listed = String(now);
    select.value = get();
  });
  return html("label", {}, html("span", { title }, title), select);
}

function checkbox(content, get, set, isLocked = () => false) {
  const box = html("input", { type: "checkbox", autocomplete: "off", onchange: () => set(box.checked) });
  watch(() => Object.assign(box, { checked: get(), disabled: isLocked() }));
  return html("label", {}, box, content);
}

// A slider for numbers, and a list for names.
function pointControl(axis) {
  const { title, labels, values } = dimensions[axis];
  if (!values) return dropdown(title, () => [...labels.entries()], () => state.at[axis], (index) => moveTo({ [axis]: index }));
  const move = (isFinal) => () => moveTo({ [axis]: Number(input.value) }, { isFinal });
  const input = html("input", { type: "range", min: 0, max: labels.length - 1, "aria-label": title, autocomplete: "off", oninput: move(false), onchange: move(true) });
  const output = html("output");
  watch(() => {
    input.value = state.at[axis];
    input.setAttribute("aria-valuetext", (output.textContent = labels[state.at[axis]]));
  });
  return html("label", {}, html("span", { title }, title), input, output);
}

// A part of the page that is built again when its `inputs` or its width change. Charts are drawn once they know their
// width, and a table that is too wide turns each row into a card, so that nothing lies off a screen or a sheet of paper.
function live(build, inputs = () => state) {
  const holder = html("div");
  let builtFor;
  watch(() => {
    const now = JSON.stringify([holder.clientWidth, inputs()]);
    if (now === builtFor) return;
    builtFor = now;
    holder.style.minHeight = `${holder.offsetHeight}px`; // or the page would jump while the charts are empty
    holder.replaceChildren(html("div", {}, build()));
    for (const node of holder.querySelectorAll(".table")) node.classList.toggle("cards", node.scrollWidth > node.clientWidth);
    const charts = [...holder.querySelectorAll(".chart")], widths = charts.map((node) => node.getBoundingClientRect().width);
    charts.forEach((node, index) => node.draw(Math.max(widths[index], 130)));
    holder.style.minHeight = "";
  });
  return holder;
}

// What a large cube's page shows in place of values that it does not hold.
function notCovered(field, command) {
  const nearest = (kept, index) => kept.reduce((a, b) => (Math.abs(b - index) < Math.abs(a - index) ? b : a));
  const moves = Object.fromEntries(field.covered.map(([axis, kept]) => [axis, nearest(kept, state.at[axis])]));
  return html("p", { class: "gap" }, `This cube is large, so the page does not hold all of these values ${where()}. `,
    html("code", {}, `demsweep ${command}`), " gives them. ", button(`Go to ${describe(axes, moves)}`, () => moveTo(moves)));
}

function showTip(event, text) {
  const tip = Object.assign(byId("tip"), { textContent: text, hidden: false });
  const { width, height } = tip.getBoundingClientRect();
  tip.style.left = `${clamp(event.clientX + 14, 4, document.documentElement.clientWidth - width - 4)}px`;
  tip.style.top = `${event.clientY + height + 20 > innerHeight ? event.clientY - height - 10 : event.clientY + 14}px`;
}
