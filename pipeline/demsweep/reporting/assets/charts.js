// Curves and maps, as SVG at the size at which they are seen. They take no style from the page, so they can be saved.

const RULE = "#e4e7ec", INK = "#1c2330", MUTED = "#5a6473", NEUTRAL = "#eceef1";

function chart(label, height, keys, draw) {
  const node = svg("svg", { class: "chart", height, role: "img", "aria-label": label });
  return Object.assign(node, {
    keys: keys.filter(Boolean), savers: chartSavers(node), draw: (width) => filled(node, { viewBox: `0 0 ${width} ${height}` }, [draw(width)]),
  });
}

const label = (text, x, y, attributes = {}) => svg("text", { x, y, fill: MUTED, "font-size": 11.5, "text-anchor": "middle", ...attributes }, text);

// Ticks are [pixel, label]. Every second or third is kept if they would touch.
function thinned(ticks, room) {
  const every = (step) => ticks.filter((_, index) => index % step === 0);
  const fits = (kept) => kept.every(([at, text], index) => !index || Math.abs(at - kept[index - 1][0]) > (room(text) + room(kept[index - 1][1])) / 2);
  return every(range(ticks.length).find((index) => fits(every(index + 1))) + 1);
}

function frame(box, across, down, [acrossTitle, downTitle]) {
  const named = { fill: INK, "font-size": 12.5 };
  return [
    thinned(across, (text) => 6.8 * text.length + 6).map(([x, text]) => label(text, clamp(x, 3.5 * text.length, box.right + 10 - 3.5 * text.length), box.bottom + 16)),
    thinned(down, () => 14).map(([y, text]) => label(text, box.left - 6, y + 4, { "text-anchor": "end" })),
    label(clipped(acrossTitle, Math.floor((box.right - box.left) / 6.5)), (box.left + box.right) / 2, box.bottom + 34, named),
    label(clipped(downTitle, Math.floor((box.bottom + 8) / 6.5)), 0, 0, { ...named, transform: `translate(11 ${(box.top + box.bottom) / 2}) rotate(-90)` }),
  ];
}

function boxFor(width, height, labels) {
  const left = labels.length ? 26 + 6.8 * greatest(labels.map((text) => text.length)) : 1;
  return { left, right: width - 10, top: 8, bottom: height - 40 };
}

// `locate` turns shares of the box's width and height into moves.
function target(box, locate, tip) {
  const moves = (event) => {
    const { left, bottom, width, height } = event.currentTarget.getBoundingClientRect();
    return locate((event.clientX - left) / width, (bottom - event.clientY) / height);
  };
  return svg("rect", {
    class: "target", x: box.left, y: box.top, width: box.right - box.left, height: box.bottom - box.top,
    onpointermove: (event) => event.pointerType === "mouse" && showTip(event, `${describe(axes, moves(event))}\n${tip(moves(event))}`),
    onpointerleave: () => { byId("tip").hidden = true; },
    onclick: (event) => { byId("tip").hidden = true; moveTo(moves(event)); },
  });
}

// The runs of neighbouring indices that `keeps` holds for.
function stretches(items, keeps) {
  const found = [];
  let isOpen = false;
  items.forEach((item, index) => {
    if (item.isUnlisted) return; // A line goes on across a place that is no setting.
    if (keeps(item) && isOpen) found.at(-1).push(index);
    else if (keeps(item)) found.push([index]);
    isOpen = keeps(item);
  });
  return found;
}

const stroked = (look) => ({ fill: "none", stroke: look.colour, "stroke-width": 2, "stroke-dasharray": look.dashes.map((length) => 2 * length).join(" ") || "none" });
const lineKey = (look) => ({ text: look.short, draw: () => [svg("path", { d: "M0 8H30", ...stroked(look) }), sign(look, { transform: "translate(15 8)" })] });
const areaKey = (text, fills, look) => ({
  text,
  draw: () => [fills.map((fill) => svg("rect", { width: 30, height: 16, rx: 2, fill })), look && sign(look, { transform: "translate(15 8) scale(0.9)", fill: contrasting(look.colour) })],
});

// A series is a look and an estimate for each place of the ruler. Its `point`, if it has one, is marked in place of those.
function curves({ ruler, series, title, scale, axis, tip, keys = series.map(({ look }) => lineKey(look)), height = 320 }) {
  const has = (end) => series.some(({ estimates }) => estimates.some(({ value }) => value === end));
  const count = ruler.places.length, step = ruler.isNamed || (count <= 21 && count * series.length <= 70) ? 1 : Math.max(Math.floor(count / 7), 2);
  const isDrawn = (found) => Number.isFinite(found?.value) && !(scale.lacksZero && found.value === 0);
  return chart(`${title} against ${ruler.title}`, height, keys, (width) => {
    const box = boxFor(width, height, scale.ticks.map(tickLabel));
    const top = box.top + 30 * has(Infinity), bottom = box.bottom - 5 - 30 * has(-Infinity);
    const strips = [[Infinity, box.top + 8, "∞"], [-Infinity, box.bottom - 8, "−∞"]].filter(([end]) => has(end));
    const x = (place) => box.left + 8 + place * (box.right - box.left - 16);
    const y = (value) => bottom - clamp(scale.share(value), 0, 1) * (bottom - top);
    const drawn = series.map(({ look, estimates, point }, turn) => {
      // Deciders stand side by side at a name, so that none hides another.
      const across = (index) => x(ruler.places[index] + (ruler.isNamed ? ((turn - (series.length - 1) / 2) * Math.min(0.6 / series.length, 0.12)) / count : 0));
      const corner = (end) => (index) => `${across(index).toFixed(1)} ${y(estimates[index][end]).toFixed(1)}`;
      const banded = stretches(estimates, (found) => isDrawn(found) && found.low <= found.high);
      const marks = estimates.map(({ value, high, isFinished = true }, index) => {
        if (value === 0 && scale.lacksZero) return high > 0 && label("↓", across(index), y(high) + 9, { fill: look.colour, "font-size": 15 });
        const isLone = !isDrawn(estimates[index - 1]) && !isDrawn(estimates[index + 1]) || !Number.isFinite(value);
        if (Number.isNaN(value) || !(isLone || index % step === (turn * Math.max(Math.floor(step / series.length), 1)) % step)) return null;
        const level = strips.find(([end]) => end === value)?.[1] ?? y(value);
        return sign(look, { transform: `translate(${across(index)} ${level}) scale(0.8)`, ...(!isFinished && { fill: "#fff", stroke: look.colour, "stroke-width": 1.5 }) });
      });
      if (ruler.isNamed) return [svg("path", { d: banded.flat().map((index) => `M${corner("low")(index)}L${corner("high")(index)}`).join(""), stroke: look.colour, "stroke-width": 2, opacity: 0.6 }), null, marks];
      return [
        svg("path", { fill: look.colour, opacity: series.length > 6 ? 0.09 : 0.16, d: banded.map((own) => `M${[...own.map(corner("low")), ...own.reverse().map(corner("high"))].join("L")}Z`).join("") }),
        svg("path", { class: "curve", ...stroked(look), "stroke-linejoin": "round", d: stretches(estimates, isDrawn).map((own) => `M${own.map(corner("value")).join("L")}`).join("") }),
        !point ? marks : point.every(Number.isFinite) && sign(look, { class: "operating", transform: `translate(${x(point[0])} ${y(point[1])}) scale(1.2)`, stroke: "#fff", "stroke-width": 0.8 }),
      ];
    });
    const nearest = (share) => range(count).reduce((a, b) => (Math.abs(ruler.places[b] - share) < Math.abs(ruler.places[a] - share) ? b : a));
    return [
      scale.ticks.map((tick) => svg("path", { d: `M${box.left} ${y(tick)}H${box.right}`, stroke: tick ? RULE : "#8a93a1" })),
      strips.map(([, level]) => svg("rect", { x: box.left, y: level - 9, width: box.right - box.left, height: 18, fill: "#f3f4f6" })),
      axis && svg("path", { class: "cursor", d: `M${x(ruler.places[state.at[axis]])} ${box.top}V${box.bottom}`, stroke: INK, opacity: 0.4, "stroke-dasharray": "3 3" }),
      range(3).map((layer) => drawn.map((parts) => parts[layer])),
      frame(box, ruler.ticks.map(([place, text]) => [x(place), text]),
        [...scale.ticks.map((tick) => [y(tick), tickLabel(tick)]), ...strips.map(([, level, text]) => [level, text])], [ruler.title, title]),
      axis && target({ ...box, left: x(0), right: x(1) }, (share) => ({ [axis]: nearest(share) }), tip),
    ];
  });
}

// Over the two chosen axes. `cell(moves)` gives the fills to lay over each other, and the looks whose signs stand there.
function map({ title, cell, tip, keys = [], height }) {
  const { x: across, y: down } = state, wide = dimensions[across], tall = dimensions[down];
  const columns = wide.labels.length, rows = tall?.labels.length ?? 1;
  height = tall ? Math.min(height, 60 + 70 * rows) : 100;
  return chart(title, height, keys, (width) => {
    const box = boxFor(width, height, tall?.short ?? []);
    const w = (box.right - box.left) / columns, h = (box.bottom - box.top) / rows;
    const x = (column) => box.left + column * w, y = (row) => box.bottom - row * h;
    const area = (first, count, row) => `M${x(first).toFixed(2)} ${y(row).toFixed(2)}H${x(first + count).toFixed(2)}V${y(row + 1).toFixed(2)}H${x(first).toFixed(2)}Z`;
    const every = [w, h].map((side) => (side < 13 ? Math.ceil(26 / side) : 1)), layers = [new Map(), new Map(), new Map()], signs = [];
    const [abreast, stacked] = [w, h].map((side) => (every[0] * every[1] > 1 ? 1 : Math.max(1, Math.floor((0.9 * side) / 11))));
    for (const row of range(rows)) {
      const cells = range(columns).map((column) => cell({ [across]: column, ...(tall && { [down]: row }) }));
      layers.forEach((layer, depth) => {
        for (const fill of new Set(cells.map(({ fills }) => fills[depth]).filter(Boolean))) {
          const own = stretches(cells, ({ fills }) => fills[depth] === fill).map((run) => area(run[0], run.length, row));
          layer.set(fill, (layer.get(fill) ?? "") + own.join(""));
        }
      });
      cells.forEach(({ looks = [] }, column) => {
        const lines = Math.ceil(looks.length / abreast), each = Math.ceil(looks.length / lines);
        if (column % every[0] !== every[0] >> 1 || row % every[1] !== every[1] >> 1 || lines > stacked) return;
        looks.forEach((look, place) => {
          const line = Math.floor(place / each), dy = 11 * (line - (lines - 1) / 2);
          const dx = 11 * ((place % each) - (Math.min(each, looks.length - line * each) - 1) / 2);
          const transform = `translate(${x(column + 0.5) + dx} ${y(row + 0.5) + dy}) scale(0.85)`;
          signs.push(sign(look, { transform, fill: looks.length > 1 ? look.colour : contrasting(look.colour) }));
        });
      });
    }
    const lines = [...range(columns).map((column) => `M${x(column)} ${box.top}V${box.bottom}`), ...range(rows).map((row) => `M${box.left} ${y(row)}H${box.right}`)];
    const here = area(state.at[across], 1, state.at[down] ?? 0);
    const locate = (u, v) => ({ [across]: clamp(Math.floor(u * columns), 0, columns - 1), ...(tall && { [down]: clamp(Math.floor(v * rows), 0, rows - 1) }) });
    return [
      svg("g", { "shape-rendering": "crispEdges" }, layers.map((layer) => [...layer].map(([fill, d]) => svg("path", { d, fill })))),
      Math.min(w, h) > 7 && svg("path", { d: lines.join(""), stroke: "#fff", "stroke-width": 1 }),
      signs,
      [["#fff", 3.5], [INK, 1.5]].map(([stroke, thickness]) => svg("path", { class: "cursor", d: here, fill: "none", stroke, "stroke-width": thickness })),
      frame(box, wide.short.map((text, index) => [x(index + 0.5), text]), tall?.short.map((text, index) => [y(index + 0.5), text]) ?? [], [wide.title, tall?.title ?? ""]),
      target(box, locate, tip),
    ];
  });
}

const channels = (colour) => [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
const tinted = (colour, strength) => `rgb(${channels(colour).map((channel) => Math.round(255 - strength * (255 - channel)))})`;
const contrasting = (colour) => (channels(colour).reduce((sum, channel, index) => sum + channel * [0.3, 0.59, 0.11][index], 0) > 140 ? INK : "#fff");
