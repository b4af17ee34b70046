// The page's building blocks. Names only ever become text nodes, so markup in a name stays text.

// Attributes that begin with "on" are listeners. Children may be nested in arrays, and those that are false are left out.
function fill(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false && value !== undefined) node.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS(d3.namespaces.svg, tag), attributes, children);

// A message, with the commands and options that it has in backticks set as code.
const prose = (text) => text.split(/`(demsweep[ .][a-z][\w -]*|[a-z_-]+)`/).map((part, index) => (index % 2 ? html("code", {}, part) : part));
const note = (...content) => html("p", { class: "note" }, content);
const notice = (...content) => html("p", { class: "notice" }, content);
const button = (text, onclick, attributes = {}) => html("button", { type: "button", onclick, ...attributes }, text);

// A look is a decider's colour, dashes, names, and the outline of its mark.
const markOf = (look, attributes = {}) => svg("polygon", { points: look.outline.join(" "), fill: look.colour, ...attributes });
const nameTag = (look) =>
  html("span", { class: "name-tag", title: look.title },
    svg("svg", { class: "mark", viewBox: "-7 -7 14 14", "aria-hidden": true }, markOf(look)),
    html("bdi", {}, look.short));

// A key of a legend is a text, and a function that draws its sample in a box of 30 by 16.
const sampleOf = (key) => svg("svg", { width: 30, height: 16, "aria-hidden": true }, key.draw());
const legend = (keys) => html("div", { class: "legend" }, keys.map((key) => html("span", {}, sampleOf(key), html("bdi", {}, key.text))));

// A chart or a table under its caption, with buttons that save it. `fixedAxes` are those that stay at the chosen setting.
function figure({ title, fixedAxes = [], remark = "" }, content, ...notes) {
  const scope = [remark, fixedAxes.length && `at ${describe(fixedAxes)}`, data.averaged && `averaged over ${data.averaged}`];
  const caption = { title, fixedAxes, scope: scope.filter(Boolean).join(", ") };
  const tools = Object.entries(content.savers).map(([name, save]) =>
    button(name, (event) => save(caption, event.currentTarget), { title: name === "Copy" ? "Copy the table" : `Save as ${name}` }));
  return html("figure", {},
    html("figcaption", {}, html("span", {}, title, caption.scope && [" ", html("small", {}, caption.scope)]), html("span", { class: "tools" }, tools)),
    content.keys?.length > 0 && legend(content.keys), content, notes);
}

// A cell is a text, or its `content` with the `raw` values that a CSV file gets, by the suffix of their column.
const textCell = (text, content = text, attributes = { class: "words" }) => ({ content, raw: { "": text }, attributes });
const deciderCell = (decider) => textCell(deciders[decider].title, nameTag(deciders[decider]));
const numberCell = (value, text = toDigits(value, 4)) => ({ content: text, raw: { "": value } });
const countCell = (count) => numberCell(count, Number.isNaN(count) ? "–" : withCommas(count));
const intervalCell = (estimate) => ({ content: intervalText(estimate), raw: { " low": estimate.low, " high": estimate.high } });

// A value with its standard error, or with its interval where the standard error would mislead. Runs that all agree
// have one of 0, and on a table's holdout it leaves out that the rows are few.
function estimateCell(estimate) {
  const { value, stderr, low, high } = estimate;
  let error = "";
  if (stderr > 0 && !data.hasHoldout) error = ` ± ${roundedToError(stderr, stderr)}`;
  else if (Number.isFinite(value) && low < high) error = value === 0 && low === 0 ? ` (up to ${toDigits(high, 2)})` : ` (${intervalText(estimate)})`;
  return {
    content: [roundedToError(value, stderr), html("small", {}, error)],
    raw: { "": value, " stderr": stderr, " low": low, " high": high },
  };
}

// The same for a table that gives the interval a column of its own.
function valueCell({ value, stderr }) {
  const error = stderr > 0 && !data.hasHoldout && html("small", {}, ` ± ${roundedToError(stderr, stderr)}`);
  return { content: [roundedToError(value, stderr), error], raw: { "": value, " stderr": stderr } };
}

function table(titles, cellsByRow, attributes = {}) {
  const rows = cellsByRow.map((row) => row.map((cell) => (typeof cell === "string" ? textCell(cell) : cell)));
  const cellNode = (cell, column) => {
    if (column === 0) return html("th", { scope: "row" }, cell.content);
    return html("td", { "data-title": titles[column], ...cell.attributes }, html("span", {}, cell.content));
  };
  const node = html("div", { class: "table" }, html("table", attributes,
    html("thead", {}, html("tr", {}, titles.map((title) => html("th", { scope: "col" }, title)))),
    html("tbody", {}, rows.map((row) => html("tr", {}, row.map(cellNode))))));
  node.savers = {
    CSV: (caption) => saveCsv(caption, rows.map((row) => rawEntries(titles, row))),
    Copy: (_, tool) => copyTable(node, tool),
  };
  return node;
}

// A row of cells as [column, value] pairs.
const rawEntries = (titles, row) =>
  row.flatMap((cell, column) => Object.entries(cell.raw).map(([suffix, value]) => [titles[column] + suffix, value]));

// `options()` gives [value, text] pairs, and `get()` the value that is chosen. With one option or none, it is hidden.
function dropdown(title, options, get, set) {
  let current = [];
  const select = html("select", { "aria-label": title, autocomplete: "off", onchange: () => set(current[select.selectedIndex][0]) });
  const label = html("label", {}, html("span", {}, title), select);
  const texts = (pairs) => JSON.stringify(pairs.map(([, text]) => text));
  watch(() => {
    const previous = current;
    current = options();
    if (texts(current) !== texts(previous)) select.replaceChildren(...current.map(([, text]) => html("option", {}, text)));
    const chosen = get();
    select.selectedIndex = current.findIndex(([value]) => value === chosen);
    label.hidden = current.length < 2;
  });
  return label;
}

function checkbox(content, get, set, isLocked = () => false) {
  const box = html("input", { type: "checkbox", autocomplete: "off", onchange: () => set(box.checked) });
  watch(() => Object.assign(box, { checked: get(), disabled: isLocked() }));
  return html("label", {}, box, content);
}

// A slider for an axis of numbers, and a list for one of names.
function settingControl(axis) {
  const { title, labels, values } = dimensions[axis];
  if (!values) return dropdown(title, () => [...labels.entries()], () => state.setting[axis], (index) => moveTo({ [axis]: index }));
  const move = (isFinal) => moveTo({ [axis]: Number(slider.value) }, { isFinal });
  const slider = html("input", {
    type: "range", min: 0, max: labels.length - 1, "aria-label": title, autocomplete: "off",
    oninput: () => move(false), onchange: () => move(true),
  });
  const output = html("output");
  watch(() => {
    slider.value = state.setting[axis];
    output.textContent = labels[state.setting[axis]];
    slider.setAttribute("aria-valuetext", output.textContent);
  });
  return html("label", {}, html("span", {}, title), slider, output);
}

// A part of the page that is built again when its width changes, or the text that `inputs()` gives.
function live(build, inputs = () => address(null)) {
  const holder = html("div", { class: "live", tabindex: -1 });
  let builtFor;
  watch(() => {
    const now = `${holder.clientWidth} ${inputs()}`;
    if (now === builtFor) return;
    builtFor = now;
    const hadFocus = holder.contains(document.activeElement);
    holder.style.minHeight = `${holder.offsetHeight}px`; // or the page would jump while the charts are empty
    holder.replaceChildren(html("div", {}, build()));
    // A table that is too wide moves below its neighbour. If that is not enough, it turns each row into a card, so that
    // nothing lies off a screen or a sheet of paper.
    const tooWide = () => [...holder.querySelectorAll(".table")].filter((node) => node.scrollWidth > node.clientWidth);
    for (const node of tooWide()) node.closest(".split")?.classList.add("stacked");
    for (const node of tooWide()) node.classList.add("cards");
    const charts = [...holder.querySelectorAll(".chart")];
    const widths = charts.map((node) => node.clientWidth);
    charts.forEach((node, index) => node.draw(Math.max(widths[index], 200)));
    holder.style.minHeight = "";
    if (hadFocus) holder.focus({ preventScroll: true }); // the button that had it is gone
  });
  return holder;
}

// A command about this cube, with the chosen deciders.
function commandFor(verb, measure) {
  const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\"'\"'")}'`);
  const selection = state.deciders.map((decider) => `--where ${quoted(`decider=${deciderNames[decider]}`)}`);
  return html("code", {}, ["demsweep", verb, quoted(data.name), measure.options, data.options, ...selection].filter(Boolean).join(" "));
}

// What a large cube's page shows in place of values that it does not hold, with a way to the nearest that it does.
function missingValues(field, command) {
  const nearest = (axis) => d3.least(indicesOf(field, axis), (index) => Math.abs(index - state.setting[axis]));
  const position = Object.fromEntries(gridAxes.map((axis) => [axis, nearest(axis)]));
  return notice(`This cube is large, so the page does not hold all of these values at ${describe(gridAxes)}. `,
    command, " gives them. ", button(`Go to ${describe(gridAxes, position)}`, () => moveTo(position)));
}
