// One measure: its numbers in the chosen setting, its curves and its heat maps.

const isLog = () => (state.scale ? state.scale === "log" : measures[state.measure].log);

function pointTable(measure) {
  const isJudged = measure === lead && verdicts && state.chosen.length > 1, best = isJudged ? contenders() : [];
  const [out, tied, alone] = claims.cells;
  const verdict = (decider) => (!best.length ? "–" : !best.includes(decider) ? out : best.length > 1 ? tied : { content: html("b", {}, alone), raw: { "": alone } });
  const rows = bestFirst().map((decider) => {
    const found = estimate(measure.field, of(decider));
    return [deciderCell(decider), estimateCell(found), ...(isJudged ? [verdict(decider)] : []), intervalCell(found), countCell(found.runs)];
  });
  if (!covers(measure.field)) return notCovered(measure.field, `query --measure ${measure.name}`);
  const titles = ["Decider", measure.title, ...(isJudged ? ["Verdict"] : []), `${data.percent} interval`, "Runs"];
  return figure(`${measure.title} in numbers`, where([], ownDimensions(measure)), table(titles, rows), note("The number after ± is the standard error: the usual size of the error that chance leaves."));
}

const valuesTip = ({ field }, chosen) => (moves) =>
  bestFirst(moves).filter((decider) => chosen.includes(decider)).slice(0, 12)
    .map((decider) => `${deciders[decider].short}: ${shown(read(field, "value", of(decider, moves)))}`).join("\n");

function saveEverySetting(measure) {
  const along = [...axes, ...ownDimensions(measure)], points = everyPoint(along).filter((moves) => covers(measure.field, moves) && isSetting(moves));
  const rows = state.chosen.flatMap((decider) => points.map((moves) => {
    const found = estimate(measure.field, of(decider, moves));
    const place = along.map((axis) => ({ raw: { "": (dimensions[axis].values ?? dimensions[axis].labels)[moves[axis]] } }));
    return [{ raw: { "": deciders[decider].title } }, ...place, { raw: { "": found.value, " stderr": found.stderr, " low": found.low, " high": found.high } }];
  }));
  saveCsv(`${measure.title} in every setting`, ["Decider", ...along.map((axis) => dimensions[axis].title), measure.title], rows);
}

function measureCurves(measure) {
  const series = state.chosen.map((decider) => ({
    look: deciders[decider],
    estimates: everyPoint([state.x]).map((moves) => ({ ...estimate(measure.field, of(decider, moves)), isFinished: isFinished([decider], moves), isUnlisted: !isSetting(moves) })),
  }));
  const all = series.flatMap(({ estimates }) => estimates), scale = measureScale(all, { log: isLog(), landmarks: measure.landmarks });
  const ruler = rulerOf(dimensions[state.x]), height = clamp(35 * series.length + 30, 320, 440);
  const drawn = curves({ ruler, series, title: measure.title, scale, axis: state.x, tip: valuesTip(measure, state.chosen), height });
  drawn.savers.CSV = () => saveEverySetting(measure);
  return figure(measure.title, where([state.x], ownDimensions(measure)), drawn, note([
    measure.field.columns.low ? `${ruler.isNamed ? "Bars" : "Bands"} are ${data.percent} intervals, each for one value.`
      : "For intervals, make the report with this measure as its own.",
    all.some((found) => !found.isFinished) && " Hollow marks lack some of their runs.",
    scale.lacksZero && all.some(({ value }) => value === 0) && " A log scale has no place for 0: an arrow marks the upper end of its interval, if that is above 0.",
  ]));
}

// A key for each tick, and for an extreme value whose colour is well past theirs.
function shadeKeys(values, { ticks, share }, shade) {
  const lowest = least(finite(values)), highest = greatest(finite(values)), key = (value, text) => areaKey(text, [shade(value)]);
  return [
    share(ticks[0]) - Math.max(share(lowest), 0) > 0.1 && key(lowest, shown(lowest, 2)),
    ...ticks.map((tick) => key(tick, tickLabel(tick))),
    share(highest) - share(ticks.at(-1)) > 0.1 && key(highest, shown(highest, 2)),
  ].filter(Boolean);
}

function heatMaps(measure) {
  const valueOf = (decider, moves) => read(measure.field, "value", of(decider, moves));
  const values = state.chosen.flatMap((decider) => everyPoint([state.x, state.y]).map((moves) => valueOf(decider, moves)));
  const scale = measureScale(values.map((value) => ({ value })), { log: isLog(), landmarks: measure.landmarks });
  const shade = (value) => data.shades[Math.round((data.shades.length - 1) * clamp(scale.share(value), 0, 1))];
  const keys = [
    ...shadeKeys(values, scale, shade),
    values.some((value) => Math.abs(value) === Infinity) && areaKey("infinite", ["url(#infinite)"]), missingKey(),
  ].filter(Boolean);
  const cell = (decider) => (moves) => {
    const value = valueOf(decider, moves);
    return { fills: [Math.abs(value) === Infinity ? "url(#infinite)" : shade(value), missing([decider], moves)] };
  };
  const maps = state.chosen.map((decider) => {
    const title = `${measure.title} of ${deciders[decider].short}`;
    return figure(title, where([state.x, state.y], ownDimensions(measure)), map({ title, cell: cell(decider), tip: valuesTip(measure, [decider]), keys, height: 200 }));
  });
  return [html("h3", {}, `${measure.title} in every setting`), legend(keys), html("div", { class: "many shares-legend" }, maps)];
}

function exploring() {
  const axisChooser = (title, own, other) => dropdown(title, () => axes.map((axis) => [axis, dimensions[axis].title]), () => state[own],
    (axis) => choose({ [other]: state[other] === axis ? state[own] : state[other], [own]: axis }));
  return [
    html("div", { class: "controls" },
      measures.length > 1 && dropdown("Measure", () => measures.map(({ title }, index) => [index, title]), () => state.measure, (measure) => choose({ measure })),
      axes.length > 1 && axisChooser("Across", "x", "y"), axes.length > 2 && axisChooser("Up", "y", "x"),
      checkbox("Log scale", isLog, (isOn) => choose({ scale: isOn ? "log" : "linear" }))),
    live(() => {
      const measure = measures[state.measure];
      return [html("div", { class: "split" }, measureCurves(measure), pointTable(measure)), state.y && heatMaps(measure)];
    }),
  ];
}
