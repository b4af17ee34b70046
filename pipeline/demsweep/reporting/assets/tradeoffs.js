// The section "Trade-off": the chosen measure against a second one.

// The measures that are most often weighed against each other.
const USUAL_COUNTERPARTS = { detection: "false_alarm", false_alarm: "detection", bias: "empirical_se", empirical_se: "bias", coverage: "width", width: "coverage" };

// The reader's, or else the usual one, or one of the user's own that has a better side, or one that most studies care about, or any.
function counterpart() {
  const candidates = measures.filter((measure) => measure !== state.measure);
  const named = (name) => candidates.find((measure) => measure.name === name);
  const preferred = [named(USUAL_COUNTERPARTS[state.measure.name]), candidates.find(({ isUsers, side }) => isUsers && side !== null), ...["false_alarm", "bias", "cpu_time"].map(named)];
  return state.against ?? preferred.find(Boolean) ?? candidates[0];
}

// The axis that each decider's curve follows: the one that runs across the other charts, if both measures have it.
function tracedAxis() {
  const [axis] = drawnAxes();
  return axesOfMeasure(counterpart()).includes(axis) ? axis : undefined;
}

// The [axis, index] pairs at which the second measure can be read instead, as the size of a test is at no effect.
const OTHER_SETTINGS = gridAxes.flatMap((axis) => d3.range(Math.min(dimensions[axis].labels.length, 30)).map((index) => [axis, index]));
const otherSettings = () => OTHER_SETTINGS.filter(([axis]) => axis !== tracedAxis());
const chosenOtherSetting = () => otherSettings().find((setting) => String(setting) === String(state.againstAt));

function tradeoffControls() {
  const places = () => [[undefined, "the same setting"], ...otherSettings().map((setting) => [setting, phrase(...setting)])];
  return html("div", { class: "controls" },
    dropdown("Against", () => measures.map((measure) => [measure, measure.menuTitle]), counterpart, (against) => choose({ against })),
    dropdown("read at", places, chosenOtherSetting, (againstAt) => choose({ againstAt })));
}

// Nothing spreads the points of a trade-off evenly, so they crowd into a corner of a linear scale past a factor of 30.
function tradeoffScale(measure, estimates) {
  const values = estimates.map(({ value }) => value);
  const [least, greatest] = d3.extent(values.filter((value) => value > 0));
  const isRateNearOne = measure.landmarks.includes(1) && greatest > 0.5;
  return measureScale(estimates, { isLog: d3.min(values) >= 0 && greatest > 30 * least && !isRateNearOne });
}

function tradeoff() {
  const [across, up] = [counterpart(), state.measure];
  const axis = tracedAxis();
  const otherSetting = chosenOtherSetting();
  const elsewhere = Object.fromEntries(otherSetting ? [otherSetting] : []);
  const acrossTitle = otherSetting ? `${across.title} at ${phrase(...otherSetting)}` : across.title;
  const positions = axis ? settingsAlong(up, axis) : [{}];
  const series = chosenFor(up).filter((decider) => chosenFor(across).includes(decider)).map((decider) => ({
    look: deciders[decider],
    points: positions.map((position) => {
      const x = pointOf(across, decider, { ...position, ...elsewhere });
      const y = pointOf(up, decider, position);
      const lines = [deciders[decider].short, axis && describe([axis], position), `${up.title}: ${toDigits(y.value)}`, `${acrossTitle}: ${toDigits(x.value)}`];
      const label = axis ? dimensions[axis].short[position[axis]] : deciders[decider].short;
      return { x, y, decider, position, label, isFinished: x.isFinished && y.isFinished, tip: lines.filter(Boolean).join("\n") };
    }),
  }));
  const points = series.flatMap((each) => each.points).filter(({ x, y }) => Number.isFinite(x.value) && Number.isFinite(y.value));
  if (!points.length) return note(`None of the chosen deciders has both the ${up.noun} and the ${across.noun} here. Choose another measure, or another setting.`);

  const [xs, ys] = [points.map(({ x }) => x), points.map(({ y }) => y)];
  const [xScale, yScale] = [tradeoffScale(across, xs), tradeoffScale(up, ys)];
  const rows = () => points.map(({ x, y, decider, position }) => [
    ["Decider", deciders[decider].title], ...settingEntries(axis ? [axis] : [], position), ...estimateEntries(up.title, y), ...estimateEntries(acrossTitle, x),
  ]);
  const drawing = scatterChart({
    series, rows, across: measureLayout(acrossTitle, xScale), up: measureLayout(up.title, yScale), isJoined: Boolean(axis && dimensions[axis].values),
  });
  const fixedAxes = [...new Set([...axesOfMeasure(up), ...axesOfMeasure(across)])].filter((each) => each !== axis);
  const zeroIsDrawn = "its mark stands at the low end of the scale";
  return html("div", { class: "narrow" }, figure({ title: `${up.title} against ${acrossTitle}`, fixedAxes }, drawing,
    note(axis && `Beside the marks, where there is room, are the values of ${dimensions[axis].title}. `, `Bars are ${data.percent} intervals, each for one value.`,
      [...new Set([...marksNote(xs, xScale, zeroIsDrawn), ...marksNote(ys, yScale, zeroIsDrawn)])])));
}
