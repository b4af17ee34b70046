// Curves and maps, as SVG at the size at which they are seen.

const RULE = "#e4e7ec", INK = "#1c2330", NEUTRAL = "#eceef1";

function chart(label, height, draw) {
  const node = svg("svg", { class: "chart", height, role: "img", "aria-label": label });
  node.draw = (width) => filled(node, { viewBox: `0 0 ${width} ${height}` }, [draw(width)]);
  return node;
}

// `ticks` are [pixel, label]. Those that would touch are thinned evenly.
function frame(box, across, down, names) {
  const fits = (ticks) => ticks.every(([at, label], index) =>
    !index || at - ticks[index - 1][0] > 3.7 * (label.length + ticks[index - 1][1].length) + 5);
  const step = range(across.length).find((it) => fits(across.filter((_, index) => index % (it + 1) === 0))) + 1;
  const middle = (box.top + box.bottom) / 2;
  return [
    across.filter((_, index) => index % step === 0).map(([x, label]) =>
      svg("text", { x: Math.min(x, box.right + 10 - 3.7 * label.length), y: box.bottom + 16, "text-anchor": "middle" }, label)),
    down.map(([y, label]) => svg("text", { x: box.left - 6, y: y + 4, "text-anchor": "end" }, label)),
    svg("text", { class: "name", x: (box.left + box.right) / 2, y: box.bottom + 34, "text-anchor": "middle" }, clipped(names[0], 28)),
    svg("text", { class: "name", transform: names[1].length < 3 ? `translate(8 ${middle + 4})` : `translate(11 ${middle}) rotate(-90)`, "text-anchor": "middle" }, clipped(names[1], 18)),
  ];
}

function boxFor(width, height, labels) {
  const left = labels.length ? 26 + 7 * greatest(labels.map((it) => it.length)) : 1;
  return { left, right: width - 10, top: 8, bottom: height - 40 };
}

// `locate` turns shares of the box's width and height into moves of the cursor.
function target(box, locate, { cursor, tip }) {
  const moves = (event) => {
    const { left, bottom, width, height } = event.currentTarget.getBoundingClientRect();
    return locate((event.clientX - left) / width, (bottom - event.clientY) / height);
  };
  return svg("rect", {
    class: "target", x: box.left, y: box.top, width: box.right - box.left, height: box.bottom - box.top,
    onpointermove: (event) => event.pointerType === "mouse" && showTip(event, `${cursor.describe([], moves(event))}\n${tip(moves(event))}`),
    onpointerleave: () => { byId("tip").hidden = true; },
    onclick: (event) => { byId("tip").hidden = true; cursor.move(moves(event)); },
  });
}

// From the values to shares of a length. A logarithmic scale is linear near 0, so that 0 has a place.
function scaleFor(low, high, least) {
  if (high === low) high = low + 1;
  if (Number.isFinite(least)) {
    const first = Math.floor(Math.log10(least)), warp = (value) => Math.asinh(value / 10 ** first);
    const count = Math.floor(Math.log10(high)) - first + 1, step = Math.ceil(count / 6);
    const ticks = [0, ...range(count).filter((it) => it % step === step - 1).map((it) => 10 ** (first + it))];
    return { share: (value) => warp(value) / warp(high), ticks, high };
  }
  const rough = (high - low) / 5, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 2.5, 5, 10].find((it) => it * power >= rough * 0.999), first = Math.ceil(low / step);
  const ticks = range(Math.floor(high / step + 1e-9) - first + 1).map((it) => (first + it) * step);
  return { share: (value) => (value - low) / (high - low), ticks, high };
}

const leastPositive = (values) => values.reduce((least, it) => (it > 0 && it < least ? it : least), Infinity);

// Each series has a decider's look, values, and perhaps low, high and finished.
function curves({ axis, series, name, log = false, at, pointing, along, height = 320 }) {
  const values = finite(series.flatMap((it) => it.values));
  const ends = finite(series.flatMap((it) => [...(it.low ?? []), ...(it.high ?? [])]));
  const size = greatest(values.map(Math.abs)), limit = size ? 1.5 * size : Infinity;
  const [below, above] = [-1, 1].map((side) => Math.min(greatest([...values, ...ends].map((it) => side * it)), limit));
  const scale = scaleFor(-below, above, log ? leastPositive(values) : NaN);
  const infinite = series.filter((it) => it.values.some((value) => Math.abs(value) === Infinity));
  return chart(`${name} against ${axis.name}`, height, (width) => {
    const box = boxFor(width, height, scale.ticks.map((it) => shown(it)));
    const has = (end) => infinite.some((it) => it.values.includes(end));
    const top = box.top + 34 * has(Infinity), bottom = box.bottom - 5 - 34 * has(-Infinity);
    const x = (place) => box.left + 8 + place * (box.right - box.left - 16);
    const y = (value) => bottom - clamp(scale.share(value), 0, 1) * (bottom - top);
    const point = (index, value) => `${x(axis.places[index]).toFixed(1)} ${y(value).toFixed(1)}`;
    const count = axis.places.length, step = count <= 21 && count * series.length <= 70 ? 1 : Math.max(Math.floor(count / 7), 2);
    const strips = [[Infinity, box.top, "∞"], [-Infinity, box.bottom - 26, "−∞"]].filter(([end]) => has(end));
    const mark = (it, order) => it.values.map((value, index) => {
      const lone = !Number.isFinite(it.values[index - 1]) && !Number.isFinite(it.values[index + 1]);
      if (Number.isNaN(value) || !(lone || index % step === (order * Math.max(Math.floor(step / series.length), 1)) % step)) return null;
      const level = Number.isFinite(value) ? y(value)
        : strips.find(([end]) => end === value)[1] + (26 * (infinite.indexOf(it) + 1)) / (infinite.length + 1);
      const hollow = it.finished && !it.finished[index] ? { fill: "#fff", stroke: it.look.colour, "stroke-width": 1.5 } : {};
      return sign(it.look, { transform: `translate(${x(axis.places[index])} ${level}) scale(0.8)`, ...hollow });
    });
    const nearest = (share) => range(count).reduce((a, b) => (Math.abs(axis.places[b] - share) < Math.abs(axis.places[a] - share) ? b : a));
    return [
      scale.ticks.map((it) => svg("path", { d: `M${box.left} ${y(it)}H${box.right}`, stroke: it ? RULE : "#8a93a1" })),
      strips.map(([, level]) => svg("rect", { x: box.left, y: level, width: box.right - box.left, height: 26, fill: "#f3f4f6" })),
      at !== undefined && svg("path", { d: `M${x(axis.places[at])} ${box.top}V${box.bottom}`, stroke: INK, opacity: 0.4, "stroke-dasharray": "3 3" }),
      series.map((it) => it.low && svg("path", {
        fill: it.look.colour, opacity: series.length > 6 ? 0.09 : 0.16,
        d: stretches(it.values, (value, index) => Number.isFinite(value) && !Number.isNaN(it.low[index]) && !Number.isNaN(it.high[index]))
          .map((own) => `M${[...own.map((i) => point(i, it.low[i])), ...own.reverse().map((i) => point(i, it.high[i]))].join("L")}Z`).join(""),
      })),
      series.map((it) => svg("path", {
        class: "curve", fill: "none", stroke: it.look.colour, "stroke-width": 2, "stroke-linejoin": "round", "stroke-dasharray": dashes(it.look),
        d: stretches(it.values, Number.isFinite).map((own) => `M${own.map((i) => point(i, it.values[i])).join("L")}`).join(""),
      })),
      series.map(mark),
      frame(box, axis.ticks.map(([place, label]) => [x(place), label]),
        [...scale.ticks.map((it) => [y(it), shown(it)]), ...strips.map(([, level, label]) => [level + 13, label])],
        [axis.name + (axis.log ? " (log scale)" : ""), name]),
      pointing && target({ ...box, left: x(0), right: x(1) }, (share) => ({ [along]: nearest(share) }), pointing),
    ];
  });
}

const dashes = (look) => look.dashes.map((it) => 2 * it).join(" ") || "none";

function stretches(values, keeps) {
  const found = [];
  values.forEach((value, index) => {
    if (!keeps(value, index)) return;
    if (found.at(-1)?.at(-1) === index - 1) found.at(-1).push(index);
    else found.push([index]);
  });
  return found;
}

// `cell(moves)` gives the fills to lay over each other, and the deciders whose signs stand there.
function map({ label, across, down, cell, pointing, height }) {
  const { cursor } = pointing, wide = cursor.axes[across], tall = cursor.axes[down];
  const columns = wide.labels.length, rows = tall?.labels.length ?? 1;
  height = tall ? height : 100;
  return chart(label, height, (width) => {
    const box = boxFor(width, height, tall?.cellTicks.map(([, it]) => it) ?? []);
    const w = (box.right - box.left) / columns, h = (box.bottom - box.top) / rows;
    const x = (column) => box.left + column * w, y = (row) => box.bottom - row * h;
    const area = (first, count, row) => `M${x(first).toFixed(2)} ${y(row).toFixed(2)}H${x(first + count).toFixed(2)}V${y(row + 1).toFixed(2)}H${x(first).toFixed(2)}Z`;
    const every = [w, h].map((it) => (it < 13 ? Math.ceil(26 / it) : 1)), layers = [new Map(), new Map(), new Map()], signs = [];
    for (const row of range(rows)) {
      const cells = range(columns).map((column) => cell({ [across]: column, [down]: row }));
      layers.forEach((layer, depth) => {
        for (const fill of new Set(cells.map((it) => it.fills[depth]).filter(Boolean))) {
          const own = stretches(cells, (it) => it.fills[depth] === fill).map((it) => area(it[0], it.length, row));
          layer.set(fill, (layer.get(fill) ?? "") + own.join(""));
        }
      });
      cells.forEach(({ signs: own = [] }, column) => {
        const [abreast, stacked] = [w, h].map((it) => (every[0] * every[1] > 1 ? 1 : Math.max(1, Math.floor((0.9 * it) / 11))));
        const lines = Math.ceil(own.length / abreast), each = Math.ceil(own.length / lines);
        if (column % every[0] !== every[0] >> 1 || row % every[1] !== every[1] >> 1 || lines > stacked) return;
        own.forEach((decider, place) => {
          const line = Math.floor(place / each), dy = 11 * (line - (lines - 1) / 2);
          const dx = 11 * ((place % each) - (Math.min(each, own.length - line * each) - 1) / 2);
          const transform = `translate(${x(column + 0.5) + dx} ${y(row + 0.5) + dy}) scale(0.85)`;
          signs.push(sign(decider, { transform, fill: own.length > 1 ? decider.colour : contrasting(decider.colour) }));
        });
      });
    }
    const lines = [...range(columns).map((it) => `M${x(it)} ${box.top}V${box.bottom}`), ...range(rows).map((it) => `M${box.left} ${y(it)}H${box.right}`)];
    const here = area(cursor.at[across], 1, cursor.at[down] ?? 0);
    const locate = (u, v) => ({ [across]: clamp(Math.floor(u * columns), 0, columns - 1), ...(tall && { [down]: clamp(Math.floor(v * rows), 0, rows - 1) }) });
    return [
      svg("g", { "shape-rendering": "crispEdges" }, layers.map((layer) => [...layer].map(([fill, d]) => svg("path", { d, fill })))),
      Math.min(w, h) > 7 && svg("path", { d: lines.join(""), stroke: "#fff", "stroke-width": 1 }),
      signs,
      svg("path", { d: here, fill: "none", stroke: "#fff", "stroke-width": 3.5 }),
      svg("path", { d: here, fill: "none", stroke: INK, "stroke-width": 1.5 }),
      frame(box, wide.cellTicks.map(([it, text]) => [x(it + 0.5), text]), tall?.cellTicks.map(([it, text]) => [y(it + 0.5), text]) ?? [], [wide.name, tall?.name ?? ""]),
      target(box, locate, pointing),
    ];
  });
}

const channels = (colour) => [1, 3, 5].map((it) => parseInt(colour.slice(it, it + 2), 16));
const tinted = (colour, strength) => `rgb(${channels(colour).map((it) => Math.round(255 - strength * (255 - it)))})`;
const contrasting = (colour) => (channels(colour).reduce((sum, it, index) => sum + it * [0.3, 0.59, 0.11][index], 0) > 140 ? INK : "#fff");

const swatch = (text, fills, decider) => html("span", {},
  svg("svg", { width: 24, height: 16, "aria-hidden": true }, fills.map((fill) => svg("rect", { width: 24, height: 16, rx: 2, fill })),
    decider && sign(decider, { transform: "translate(12 8) scale(0.9)", fill: contrasting(decider.colour) })), html("bdi", {}, text));
const stroke = (decider) => [
  svg("svg", { width: 30, height: 14, "aria-hidden": true },
    svg("path", { d: "M0 7H30", stroke: decider.colour, "stroke-width": 2, "stroke-dasharray": dashes(decider) }),
    sign(decider, { transform: "translate(15 7)" })),
  html("bdi", { title: decider.name }, decider.short),
];

function colourBar(scale) {
  return chart("The colours of DEM", 36, (width) => {
    const length = Math.min(width - 50, 380), step = length / data.shades.length;
    return [
      data.shades.map((fill, index) => svg("rect", { x: 8 + index * step, y: 4, width: step + 0.5, height: 11, fill })),
      scale.ticks.map((it) => svg("text", { x: 8 + length * scale.share(it), y: 30, "text-anchor": "middle" }, shown(it))),
    ];
  });
}
