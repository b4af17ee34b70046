// The sections. They share one place on the grid, so a click in any chart moves them all.

const { deciders, order, grid, classical } = data;
const cursor = new Cursor(grid.axes);
const byLength = range(grid.axes.length).sort((a, b) => grid.axes[b].labels.length - grid.axes[a].labels.length);
const state = { x: byLength[0], y: byLength[1], hidden: new Set(), log: false, a: order[0], b: order[1], positive: 0 };

const hasAxes = grid.axes.length > 0;
const isDrawn = (axis) => axis === state.x || axis === state.y;
const visible = () => range(deciders.length).filter((it) => !state.hidden.has(it));
const along = (values, row) => grid.axes[state.x].labels.map((_, index) => cursor.read(values, row, { [state.x]: index }));
const lowestFirst = (indices, value) => [...indices].sort((a, b) => Number.isNaN(value(a)) - Number.isNaN(value(b)) || value(a) - value(b) || 0);
const contenders = (moves) => range(deciders.length).filter((it) => cursor.read(grid.contender, it, moves));
const missing = (indices, moves) => indices.some((it) => !cursor.read(grid.finished, it, moves)) && "url(#missing)";
const missingKey = () => grid.finished.includes(0) && swatch("runs are missing", ["url(#missing)"]);
const tieKey = () => swatch("tie", [NEUTRAL, "url(#tie)"]);
const plane = (options) => map({ across: state.x, down: state.y, ...options });
const interval = (low, high) => (Number.isNaN(low) || Number.isNaN(high) || (low === high && !Number.isFinite(low)) ? "–" : `${shown(low, 3)} to ${shown(high, 3)}`);

function demTip(indices) {
  const tip = (moves) => {
    const dem = (it) => cursor.read(grid.dem, it, moves);
    return lowestFirst(indices, dem).slice(0, 12).map((it) => `${deciders[it].short}: ${shown(dem(it))}`).join("\n");
  };
  return { cursor, tip };
}

function winnerMap() {
  const cell = (moves) => {
    const dem = (it) => cursor.read(grid.dem, it, moves), best = contenders(moves), [first, second] = lowestFirst(best, dem);
    const colour = deciders[first]?.colour, tied = best.length > 1;
    const fill = !tied ? colour : dem(first) === dem(second) ? NEUTRAL : tinted(colour, 0.22);
    return { fills: [fill, tied && "url(#tie)", missing(order, moves)], signs: best.map((it) => deciders[it]) };
  };
  const tip = (moves) => {
    const names = contenders(moves).map((it) => deciders[it].short);
    return names.length > 1 ? `Tied: ${names.join(", ")}` : names.length ? `${names[0]} is clearly best` : "No runs yet";
  };
  return [
    figure("Which decider is best, and where", cursor.where([state.x, state.y]),
      html("div", { class: "legend" }, deciders.map((it) => swatch(it.short, [it.colour], it)), tieKey(), missingKey()),
      plane({ label: "The best decider at each grid point", cell, pointing: { cursor, tip }, height: 330 })),
    note("A solid cell has one clear winner. A hatched one is a tie, tinted for the lowest DEM and, where there is room, marked with the tied deciders. Choose a cell to see its numbers below."),
  ];
}

function pointTable() {
  const read = (name, it) => cursor.read(grid[name], it), best = contenders(), partial = grid.finished.includes(0);
  const rows = lowestFirst(visible(), (it) => read("dem", it)).map((it) => [
    who(deciders[it]), withError(read("dem", it), read("stderr", it)),
    !best.length || deciders.length < 2 ? "–" : !best.includes(it) ? "worse" : best.length > 1 ? "tied" : html("b", {}, "best"),
    interval(read("ci_low", it), read("ci_high", it)), ...(partial ? [whole(read("runs", it))] : []),
  ]);
  const titles = ["Decider", "DEM ± stderr", "Verdict", `${data.percent} interval`, ...(partial ? ["Runs"] : [])];
  return figure("The numbers", cursor.where(), table(titles, rows));
}

function demCurves() {
  const series = visible().map((it) => ({
    look: deciders[it], values: along(grid.dem, it), low: along(grid.ci_low, it), high: along(grid.ci_high, it), finished: along(grid.finished, it),
  }));
  return figure("DEM", cursor.where([state.x]),
    curves({ axis: grid.axes[state.x], series, name: "DEM", height: clamp(35 * series.length + 30, 320, 440), log: state.log, at: cursor.at[state.x], along: state.x, pointing: demTip(visible()) }),
    note(`Bands are ${data.percent} intervals, each for one mean.${grid.finished.includes(0) ? " Hollow marks lack some of their runs." : ""}`));
}

function heatMaps() {
  const values = finite(visible().flatMap((it) => grid.dem.slice(it * cursor.size, (it + 1) * cursor.size)));
  const scale = scaleFor(0, greatest(values), state.log ? leastPositive(values) : NaN), last = data.shades.length - 1;
  const cell = (decider) => (moves) => {
    const dem = cursor.read(grid.dem, decider, moves);
    return { fills: [dem === Infinity ? "url(#infinite)" : data.shades[Math.round(last * scale.share(dem))], missing([decider], moves)] };
  };
  return figure("DEM of each decider (darker is better)", cursor.where([state.x, state.y]), colourBar(scale),
    html("div", { class: "legend" }, grid.dem.includes("Infinity") && swatch("infinite", ["url(#infinite)"]), missingKey()),
    html("div", { class: "many" }, visible().map((it) =>
      figure(who(deciders[it]), "", plane({ label: `DEM of ${deciders[it].name}`, cell: cell(it), pointing: demTip([it]), height: innerWidth > 640 ? 200 : 160 })))));
}

function explore() {
  if (!hasAxes) return live(pointTable);
  const axes = grid.axes.map((it, index) => [index, it.name]);
  const chooser = (title, own, other) => dropdown(title, axes, () => state[own], (axis) => {
    if (state[other] === axis) state[other] = state[own];
    state[own] = axis;
  });
  return [
    html("div", { class: "controls" },
      axes.length > 1 && chooser("Across", "x", "y"), axes.length > 2 && chooser("Up", "y", "x"), cursor.sliders(),
      checkbox("Log scale", () => state.log, (on) => { state.log = on; })),
    html("div", { class: "legend chips" }, deciders.map((it, index) =>
      checkbox(stroke(it), () => !state.hidden.has(index), (on) => state.hidden[on ? "delete" : "add"](index)))),
    live(() => [html("div", { class: "split" }, demCurves(), pointTable()), state.y !== undefined && heatMaps()]),
  ];
}

// A stored pair serves both orders. Its verdicts are 0 (its first is better), 1 (tie), 2 (its second) and 3 (no runs).
function pairOf(a, b) {
  const pair = grid.pairs.find((it) => (it.a === a && it.b === b) || (it.a === b && it.b === a));
  if (!pair) return null;
  const side = pair.a === a ? 1 : -1, read = (name, moves) => cursor.read(pair[name], 0, moves);
  const [low, high] = side > 0 ? ["ci_low", "ci_high"] : ["ci_high", "ci_low"];
  return {
    counts: (side > 0 ? [0, 1, 2] : [2, 1, 0]).map((it) => pair.counts[it]),
    at: (moves) => ({
      difference: side * read("difference", moves), stderr: read("stderr", moves), low: side * read(low, moves), high: side * read(high, moves),
      better: deciders[[pair.a, -1, pair.b, -1][read("verdict", moves)]], tied: read("verdict", moves) === 1,
    }),
  };
}

const verdictOf = ({ better, tied }) => (better ? `${better.short} is better` : tied ? "tie" : "no runs yet");

function pairCharts(pair) {
  const [a, b] = [deciders[state.a], deciders[state.b]], both = [state.a, state.b];
  const line = grid.axes[state.x].labels.map((_, index) => ({ [state.x]: index })), column = (name) => line.map((it) => pair.at(it)[name]);
  const look = { colour: INK, dashes: [], sign: "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0" };
  const series = [{ look, values: column("difference"), low: column("low"), high: column("high"), finished: line.map((it) => !missing(both, it)) }];
  const pointing = { cursor, tip: (moves) => `A − B = ${shown(pair.at(moves).difference)}: ${verdictOf(pair.at(moves))}` };
  const cell = (moves) => {
    const { better, tied } = pair.at(moves);
    return { fills: [tied ? NEUTRAL : better?.colour, tied && "url(#tie)", missing(both, moves)], signs: better ? [better] : [] };
  };
  return html("div", { class: "split" },
    figure("DEM of A − DEM of B", cursor.where([state.x]),
      curves({ axis: grid.axes[state.x], series, name: "A − B", at: cursor.at[state.x], along: state.x, pointing, height: 290 }),
      note(`Below 0, A is better. The band holds at ${data.percent} for all grid points at once.`)),
    figure("The better of the two", cursor.where([state.x, state.y]),
      plane({ label: "The better of the two at each grid point", cell, pointing, height: 290 }),
      html("div", { class: "legend" }, [a, b].map((it) => swatch(it.short, [it.colour], it)), tieKey(), missingKey())));
}

function pairTable() {
  const rows = order.filter((it) => pairOf(state.a, it)).map((it) => {
    const pair = pairOf(state.a, it), here = pair.at();
    const verdict = here.better ? (here.better === deciders[it] ? "B is better" : "A is better") : verdictOf(here);
    return [who(deciders[it]), ...(hasAxes ? pair.counts.map(whole) : []), withError(here.difference, here.stderr), interval(here.low, here.high), verdict];
  });
  const counts = hasAxes ? ["Points that A wins", "Ties", "Points that B wins"] : [], here = hasAxes ? " here" : "";
  return figure(`${deciders[state.a].short} (A) against the others`, hasAxes && `· here: ${cursor.describe()}`,
    table(["B", ...counts, `A − B${here}`, `Interval${here}`, `Verdict${here}`], rows));
}

function comparisons() {
  const options = order.map((it) => [it, deciders[it].short]);
  const chooser = (title, own, other) => dropdown(title, options, () => state[own], (decider) => {
    const before = state[own];
    state[own] = decider;
    if (!pairOf(state.a, state.b)) state[other] = [before, ...order].find((it) => pairOf(decider, it));
  });
  return [
    html("div", { class: "controls" }, chooser("A", "a", "b"), hasAxes && chooser("B", "b", "a"), cursor.sliders()),
    live(() => [hasAxes && pairCharts(pairOf(state.a, state.b)), pairTable()]),
  ];
}

function confusions(place) {
  const { truths, decisions, right, values } = classical.confusion;
  const matrix = (decider) => table(["", ...decisions], truths.map((truth, row) => [truth, ...decisions.map((_, column) => {
    const share = place.read(values, (decider * truths.length + row) * decisions.length + column), known = !Number.isNaN(share);
    const style = known && `background: ${tinted(right[row][column] ? "#0072b2" : right[row].includes(true) ? "#d55e00" : "#8a93a1", 0.5 * share)}`;
    return html("td", { class: right[row][column] && "right", style }, known ? `${shown(100 * share, 3)}%` : "–");
  })]), { class: "confusion" });
  return [
    html("h3", {}, "Confusion"),
    note("Each row is a truth, and shows how its runs were decided. Right decisions are bold and blue."),
    html("div", { class: decisions.length > 3 ? "split" : "many" }, order.map((it) => figure(who(deciders[it]), "", matrix(it)))),
  ];
}

function rocCurves(place) {
  const places = range(101).map((it) => it / 100), ticks = range(6).map((it) => [it / 5, String(it / 5)]);
  const row = (decider) => (decider * classical.positives.length + state.positive) * places.length;
  const series = deciders.map((look, it) => ({ look, values: places.map((_, step) => place.read(classical.roc, row(it) + step)) }))
    .filter((it) => it.values.some(Number.isFinite));
  return series.length > 0 && html("div", { class: "roc" }, html("h3", {}, `ROC for ${classical.positives[state.positive]}`),
    html("div", { class: "legend" }, series.map((it) => html("span", {}, stroke(it.look)))),
    curves({ axis: { name: "False alarm", places, ticks }, series, name: "Detection", height: 340 }));
}

function measures() {
  const place = new Cursor(classical.axes), { positives, columns } = classical;
  if (columns.length < 2 && !classical.confusion) return note("None of them is defined here: no finished run has a known right answer.");
  const row = (decider) => columns.map(({ byClass, values, stderr }) => {
    const index = byClass ? decider * positives.length + state.positive : decider;
    return withError(place.read(values, index), place.read(stderr, index));
  });
  return [
    html("div", { class: "controls" }, place.sliders(),
      positives.length > 1 && dropdown("Positive", [...positives.entries()], () => state.positive, (it) => { state.positive = it; })),
    live(() => [
      table(["Decider", ...columns.map((it) => it.title)], order.map((it) => [who(deciders[it]), ...row(it)])),
      positives.length > 0 && note(`Detection is the chance of deciding for ${positives[state.positive]} when that is true, and a false alarm is doing so when it is not.`),
      columns.some((it) => it.title === "Excess DEM") && note("Excess DEM is what lies above the floor: the loss of the best decision in each run."),
      classical.confusion && confusions(place),
      classical.roc && rocCurves(place),
    ], () => [place.at, state.positive]),
  ];
}

if (hasAxes && deciders.length > 1) {
  filled(byId("winners"), {}, [html("div", { class: "controls" }, cursor.sliders(isDrawn)), live(winnerMap)]);
}
filled(byId("surfaces"), {}, [explore()]);
if (deciders.length > 1) filled(byId("pairs"), {}, [comparisons()]);
filled(byId("measures"), {}, [measures()]);
refresh();

// A phone fires resize events as its address bar comes and goes. Only the width matters.
let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== drawnWidth) refresh();
  drawnWidth = innerWidth;
});
