// Curves, rankings and trade-offs, drawn by Observable Plot.

const MAX_MARKS = 70; // in a chart of curves, past which only some points get one

// A chart, which `live` draws once it knows the width. `options(width)` gives those of Plot.plot. `rows()` gives the
// numbers as `saveCsv` takes them, `locate(x, y)` the position that a click leads to, and `above(width)` a colour ramp.
function chart({ label, keys = [], options, rows, locate, above }) {
  const node = html("div", { class: locate ? "chart clickable" : "chart", role: "img", "aria-label": label });
  node.keys = keys.filter(Boolean);
  node.savers = {
    SVG: (caption) => saveSvg(node, caption),
    PNG: (caption) => savePng(node, caption),
    CSV: (caption) => saveCsv(caption, rows()),
  };
  node.draw = (width) => {
    const drawing = Plot.plot({ style: { fontSize: `${FONT_SIZE}px`, color: INK, overflow: "visible" }, color: { type: "identity" }, ...options(width) });
    if (locate) {
      drawing.addEventListener("click", (event) => {
        const [left, top] = d3.pointer(event, drawing);
        moveTo(locate(drawing.scale("x").invert(left), drawing.scale("y").invert(top)));
      });
    }
    node.replaceChildren(...(above ? [above(width)] : []), drawing);
  };
  return node;
}

// A look's outline as one of Plot's symbols. At a radius of 4.5 it has the outline's own size.
const symbolOf = (look) => ({
  draw(context, area) {
    const factor = Math.sqrt(area / Math.PI) / 4.5;
    look.outline.forEach(([x, y], index) => context[index ? "lineTo" : "moveTo"](factor * x, factor * y));
    context.closePath();
  },
});

const dashesOf = (look) => look.dashes.map((length) => 2 * length).join(" ") || "none";
const lineStyle = (look) => ({ stroke: look.colour, strokeWidth: 2, strokeDasharray: dashesOf(look) });
const tipStyle = { fontSize: FONT_SIZE, lineWidth: 22, pointerEvents: "none" };
const gridLines = (grid, scale) => grid(scale.ticks, { stroke: "#e4e7ec", strokeOpacity: 1 });
const referenceStyle = { stroke: MUTED, strokeDasharray: "1 3", className: "reference" };

// Points that lack some of their runs are hollow.
function dots(points, look, options) {
  const fill = ({ isFinished }) => (isFinished === false ? "#fff" : look.colour);
  return Plot.dot(points, { symbol: symbolOf(look), r: 3.6, fill, stroke: look.colour, strokeWidth: 1, ...options });
}

const lineKey = (look) => ({
  text: look.short,
  draw: () => [
    svg("path", { d: "M0 8H30", stroke: look.colour, "stroke-width": 2, "stroke-dasharray": dashesOf(look) }),
    markOf(look, { transform: "translate(15 8)" }),
  ],
});

const estimateEntries = (title, { value, stderr, low, high }) =>
  [[title, value], [`${title} stderr`, stderr], [`${title} low`, low], [`${title} high`, high]];

// Whether the "low" or the "high" end of an interval runs off the scale, because it is infinite or the scale lacks 0.
function runsOffScale(scale, { value, low, high }, end) {
  if (!Number.isFinite(value)) return false;
  return end === "high" ? high === Infinity : low === -Infinity || (scale.type === "log" && low <= 0);
}

// Arrows on the edge of a chart, where intervals run off it. `direction` is the one in which the scale runs, "x" or "y".
function offScaleArrows(points, look, scale, direction, options) {
  const arrows = direction === "y" ? { low: "↓", high: "↑" } : { low: "←", high: "→" };
  return ["low", "high"].map((end, side) => Plot.text(points.filter((point) => runsOffScale(scale, point, end)), {
    [direction]: () => scale.domain[side], text: () => arrows[end], fill: look.colour, fontSize: 15, className: "off-scale", ...options,
  }));
}

// The sentences that explain the unusual marks in a chart of these estimates.
function marksNote(estimates, scale, zeroIsDrawn = "only its interval is drawn") {
  return [
    estimates.some(({ isFinished }) => isFinished === false) && " Hollow marks lack some of their runs.",
    estimates.some((estimate) => runsOffScale(scale, estimate, "low") || runsOffScale(scale, estimate, "high"))
      && " An arrow marks an interval that runs off the scale.",
    scale.type === "log" && estimates.some(({ value }) => value === 0) && ` A log scale has no place for 0, so ${zeroIsDrawn}.`,
  ];
}

// The band, line and marks of one series of `curves`. Its points are estimates that also have a `place` across.
function seriesMarks({ look, points }, scale, { isNamed, markEvery, turn, bandOpacity }) {
  const valueOf = ({ value }) => (isOnScale(scale, value) ? value : NaN);
  const endOf = (end) => (point) => (Number.isFinite(point.value) ? ontoScale(scale, point[end]) : NaN);
  const interval = { x: "place", y1: endOf("low"), y2: endOf("high") };
  const isDrawn = (point) => point && isOnScale(scale, point.value);
  // Staggered marks show both of two curves that coincide. A point without neighbours has no line to show it.
  const isMarked = (_, index) => index % markEvery === turn % markEvery || !(isDrawn(points[index - 1]) || isDrawn(points[index + 1]));
  const bars = points.filter((point, index) => isNamed || !(Number.isFinite(points[index - 1]?.value) || Number.isFinite(points[index + 1]?.value)));
  const infinities = [[Infinity, "top", "∞"], [-Infinity, "bottom", "−∞"]].map(([end, frameAnchor, sign]) => {
    const infinite = points.filter(({ value }) => value === end);
    return [dots(infinite, look, { x: "place", frameAnchor }), Plot.text(infinite, { x: "place", frameAnchor, text: () => sign, dx: 7, textAnchor: "start", lineAnchor: "middle" })];
  });
  return {
    below: [
      isNamed ? null : Plot.areaY(points, { ...interval, fill: look.colour, fillOpacity: bandOpacity, className: "band" }),
      Plot.ruleX(bars, { ...interval, stroke: look.colour, strokeWidth: 2, strokeOpacity: 0.6, className: "band" }),
    ],
    above: [
      isNamed ? null : Plot.line(points, { x: "place", y: valueOf, ...lineStyle(look), className: "curve" }),
      dots(points.filter(isMarked), look, { x: "place", y: valueOf }),
      offScaleArrows(points, look, scale, "y", { x: "place" }),
      infinities,
    ],
  };
}

// Estimates along one axis. A series is a `look`, and `points` that are estimates with the `index` along the axis.
function curves({ axis, indices, series, title, scale, reference, tipAt, rows, keys = series.map(({ look }) => lineKey(look)), height = 270 }) {
  const across = axisLayout(axis, indices);
  const markEvery = across.isNamed || indices.length * series.length <= MAX_MARKS ? 1 : Math.max(Math.floor(indices.length / 7), 2);
  const marks = series.map(({ look, points }, turn) => {
    // Deciders stand side by side at a name, so that none hides another.
    const shift = across.isNamed ? (turn - (series.length - 1) / 2) * Math.min(0.6 / series.length, 0.12) : 0;
    const placed = points.map((point) => ({ ...point, place: across.placeOf(point.index) + shift }));
    return seriesMarks({ look, points: placed }, scale, { isNamed: across.isNamed, markEvery, turn, bandOpacity: series.length > 6 ? 0.09 : 0.16 });
  });
  const shareOf = Plot.scale({ x: { ...across.scale, range: [0, 1] } }).apply;
  const options = (width) => {
    const layout = frame({ width, height, across, up: measureLayout(title, scale), inset: 10 });
    layout.marks.push(
      gridLines(Plot.gridY, scale),
      Plot.ruleY(isOnScale(scale, reference) ? [reference] : [], referenceStyle),
      Plot.ruleX([across.placeOf(state.setting[axis])], { stroke: INK, strokeOpacity: 0.4, strokeDasharray: "3 3", className: "cursor" }),
      marks.map(({ below }) => below),
      marks.map(({ above }) => above),
      Plot.tip(indices, Plot.pointerX({ x: across.placeOf, frameAnchor: "top", title: (index) => `${phrase(axis, index)}\n${tipAt({ [axis]: index })}`, ...tipStyle })));
    return layout;
  };
  const locate = (x) => ({ [axis]: d3.least(indices, (index) => Math.abs(shareOf(across.placeOf(index)) - shareOf(x))) });
  return chart({ label: `${title} against ${across.title}`, keys, options, rows, locate });
}

// Deciders from the top down, each with its interval. An entry is an estimate with a `look`.
function rankingChart({ entries, title, scale, reference, rows }) {
  const placed = entries.map((entry, index) => ({ ...entry, place: entries.length - 1 - index }));
  const up = {
    title: "", hasCells: true, labelOf: (place) => placed.at(-1 - place).look.short,
    scale: { type: "linear", domain: [-0.5, entries.length - 0.5], ticks: d3.range(entries.length) },
  };
  const options = (width) => {
    const layout = frame({ width, height: (width < 500 ? 42 : 28) * entries.length, across: measureLayout(title, scale), up });
    layout.marks.push(gridLines(Plot.gridX, scale), Plot.ruleX(isOnScale(scale, reference) ? [reference] : [], referenceStyle));
    for (const entry of placed.filter(({ value }) => Number.isFinite(value))) {
      const { look, value, low, high } = entry;
      layout.marks.push(
        Plot.ruleY([entry.place], { x1: ontoScale(scale, low), x2: ontoScale(scale, high), stroke: look.colour, strokeWidth: 2.5, strokeOpacity: 0.55, className: "band" }),
        dots(isOnScale(scale, value) ? [entry] : [], look, { x: "value", y: "place", r: 5 }),
        offScaleArrows([entry], look, scale, "x", { y: "place" }));
    }
    return layout;
  };
  return chart({ label: `${title} of each decider`, options, rows });
}

// The texts of `labels` in a `frame`. Each has an `x`, a `y`, a `text` and a `colour`, and stands at a corner of its point
// where it covers no point and no earlier label. If there is no such corner, it is left out. Boxes are in pixels.
function pointLabels(labels, { x, y, width, height, marginLeft, marginRight, marginTop, marginBottom }) {
  const area = { left: marginLeft, right: width - marginRight, top: marginTop, bottom: height - marginBottom };
  const pixelX = Plot.scale({ x: { ...x, range: [area.left + x.inset, area.right - x.inset] } }).apply;
  const pixelY = Plot.scale({ y: { ...y, range: [area.bottom - y.inset, area.top + y.inset] } }).apply;
  const boxAt = (label, dx, dy, halfWidth, halfHeight) => {
    const [across, down] = [pixelX(label.x) + dx, pixelY(label.y) + dy];
    return { dx, dy, left: across - halfWidth, right: across + halfWidth, top: down - halfHeight, bottom: down + halfHeight };
  };
  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const isInside = (box) => box.left >= area.left && box.right <= width && box.top >= area.top - 10 && box.bottom <= area.bottom;
  const taken = labels.map((label) => boxAt(label, 0, 0, 4, 4));
  return labels.map((label) => {
    const [halfWidth, halfHeight] = [(LETTER_WIDTH * label.text.length) / 2, FONT_SIZE / 2 + 1];
    const corners = d3.cross([1, -1], [-1, 1], (right, down) => boxAt(label, right * (halfWidth + 5), down * (halfHeight + 2), halfWidth, halfHeight));
    const box = corners.find((corner) => isInside(corner) && !taken.some((other) => overlap(corner, other)));
    if (!box) return null;
    taken.push(box);
    return Plot.text([label], { x: "x", y: "y", text: "text", dx: box.dx, dy: box.dy, fill: label.colour, stroke: "#fff", fontSize: 11, className: "label" });
  });
}

// One measure against another, with an interval each way. A series is a `look`, and `points` that have the estimates
// `x` and `y`, a `tip` and perhaps a `label`. `isJoined` draws a line through them, and `beneath` are marks to draw first.
function scatterChart({ series, across, up, isJoined, beneath = [], rows }) {
  const isDrawn = ({ x, y }) => Number.isFinite(x.value) && Number.isFinite(y.value);
  const x = (key) => (point) => (isDrawn(point) ? ontoScale(across.scale, point.x[key]) : NaN);
  const y = (key) => (point) => (isDrawn(point) ? ontoScale(up.scale, point.y[key]) : NaN);
  const centre = { x: x("value"), y: y("value") };
  const options = (width) => {
    const layout = frame({ width, height: 300, across, up });
    layout.marks.push(gridLines(Plot.gridX, across.scale), gridLines(Plot.gridY, up.scale), beneath);
    const labels = [];
    for (const { look, points } of series) {
      const marked = points.filter((point, index) => isDrawn(point) && index % Math.ceil(points.length / 25) === 0);
      labels.push(...marked.filter(({ label }) => label).map((point) => ({
        x: centre.x(point), y: centre.y(point), text: point.label, colour: look.colour, isEnd: point === marked[0] || point === marked.at(-1),
      })));
      const bar = { stroke: look.colour, strokeOpacity: 0.6 };
      layout.marks.push(
        Plot.ruleY(marked, { y: centre.y, x1: x("low"), x2: x("high"), ...bar }),
        Plot.ruleX(marked, { x: centre.x, y1: y("low"), y2: y("high"), ...bar }),
        isJoined ? Plot.line(points, { ...centre, ...lineStyle(look) }) : null,
        dots(marked, look, { ...centre, r: isJoined ? 3.6 : 5, className: "point" }),
        offScaleArrows(marked.map((point) => ({ ...point.x, place: centre.y(point) })), look, across.scale, "x", { y: "place", dx: -4 }),
        offScaleArrows(marked.map((point) => ({ ...point.y, place: centre.x(point) })), look, up.scale, "y", { x: "place", dy: 4 }));
    }
    layout.marks.push(pointLabels(sortedBy(labels, ({ isEnd }) => !isEnd), layout)); // there may be room only for the ends of curves
    layout.marks.push(Plot.tip(series.flatMap(({ points }) => points.filter(isDrawn)), Plot.pointer({ ...centre, title: "tip", ...tipStyle })));
    return layout;
  };
  return chart({ label: `${up.title} against ${across.title}`, keys: series.map(({ look }) => lineKey(look)), options, rows });
}
