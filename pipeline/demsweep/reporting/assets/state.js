// The page's data, and the reader's choices. The choices live in the address, and everything is drawn from them.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { deciders, dimensions, measures } = data;

// Dimensions go by their index. After the deciders come the axes, and then what only some measures have.
const DECIDER = 0;
const axes = range(data.axes).map((index) => index + 1);
const sizeOf = (dimension) => dimensions[dimension].labels.length;
const state = {};

// `moves` gives some dimensions other indices than the chosen ones. A value that a field does not cover is NaN.
function read(field, column, moves = {}) {
  const values = field.columns[column];
  if (!values || !covers(field, moves)) return NaN;
  let position = 0;
  for (const [dimension, size] of field.layout) {
    const index = moves[dimension] ?? state.at[dimension], kept = field.covered.find(([own]) => own === dimension);
    position = position * size + (kept ? kept[1].indexOf(index) : index);
  }
  return Number(values[position]);
}

const covers = (field, moves = {}) => field.covered.every(([dimension, kept]) => kept.includes(moves[dimension] ?? state.at[dimension]));
const of = (decider, moves = {}) => ({ ...moves, [DECIDER]: decider });
const estimate = (field, moves) => Object.fromEntries(["value", "stderr", "low", "high", "runs"].map((column) => [column, read(field, column, moves)]));
const isFinished = (chosen, moves) => chosen.every((decider) => read(data.finished, "value", of(decider, moves)));
const everyPoint = (along = axes) =>
  along.reduce((points, axis) => points.flatMap((moves) => range(sizeOf(axis)).map((index) => ({ ...moves, [axis]: index }))), [{}]);
// An element that a grid point's arrays lack is no setting, and nor is a mix of values that no listed row has.
const isSetting = (moves) => !data.exists || read(data.exists, "value", moves) === 1;
const everySetting = () => everyPoint().filter(isSetting);

function describe(shownAxes, moves = {}) {
  return shownAxes.map((axis) => (dimensions[axis].ofSettings ? "" : `${dimensions[axis].title} = `) + dimensions[axis].labels[moves[axis] ?? state.at[axis]]).join(", ");
}

// The chosen point as a caption, without the axes that a chart draws.
function where(drawn = [], more = []) {
  const fixed = describe([...new Set([...axes, ...more])].filter((axis) => !drawn.includes(axis)));
  return [fixed && `at ${fixed}`, data.averaged && `averaged over ${data.averaged}`].filter(Boolean).join(", ");
}

const order = [...new Set([...(data.verdicts?.standings.map(([decider]) => decider) ?? []), ...range(deciders.length)])];
const isUsualChoice = () => String(state.chosen) === String(data.usual);
const inOrder = () => order.filter((decider) => state.chosen.includes(decider));

// Whatever the address leaves out, or gets wrong, takes its default.
function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1)), names = dimensions[DECIDER].labels;
  const found = (key, options) => (options.includes(given.get(key)) ? options.indexOf(given.get(key)) : undefined);
  const axisNamed = (key) => axes.find((axis) => dimensions[axis].name === given.get(key));
  const preferred = [...axes].sort((a, b) => !dimensions[a].values - !dimensions[b].values || sizeOf(b) - sizeOf(a));
  const chosen = range(names.length).filter((decider) => given.getAll("decider").includes(names[decider]));
  const [x, y] = new Set([axisNamed("x") ?? preferred[0], axisNamed("y"), ...preferred].filter(Boolean));
  Object.assign(state, {
    at: dimensions.map(({ name, labels, values }) => found(`at.${name}`, labels) ?? (values ? (labels.length - 1) >> 1 : 0)),
    chosen: chosen.length ? chosen : data.usual,
    x, y, a: found("a", names), b: found("b", names),
    measure: found("measure", measures.map(({ name }) => name)) ?? 0,
    scale: ["log", "linear"].find((scale) => scale === given.get("scale")),
  });
  if (data.hasSettings && !isSetting({}) && !axes.some((axis) => given.has(`at.${dimensions[axis].name}`))) Object.assign(state.at, everySetting()[0]);
}

function address() {
  const names = dimensions[DECIDER].labels;
  const points = [...axes, ...classDimensions].map((axis) => [`at.${dimensions[axis].name}`, dimensions[axis].labels[state.at[axis]]]);
  const entries = [
    ...points, ...(isUsualChoice() ? [] : state.chosen.map((decider) => ["decider", names[decider]])),
    ["x", axes.length > 1 ? dimensions[state.x].name : undefined], ["y", axes.length > 2 ? dimensions[state.y].name : undefined],
    ["measure", state.measure ? measures[state.measure].name : undefined], ["scale", state.scale], ["a", names[state.a]], ["b", names[state.b]],
  ];
  return `#${new URLSearchParams(entries.filter(([, value]) => value !== undefined))}`;
}

// Those that some measures have besides the axes, such as the hypothesis that is detected.
const ownDimensions = ({ field }) => field.layout.map(([dimension]) => dimension).filter((dimension) => dimension > axes.length);
const classDimensions = [...new Set(measures.flatMap(ownDimensions))];

const watchers = [];
const watch = (update) => watchers.push(update);
const refresh = () => watchers.forEach((update) => update());

// A slider that is being dragged only shows its change. It enters the history when it is let go.
function choose(changes, { isFinal = true } = {}) {
  Object.assign(state, changes);
  if (isFinal && address() !== location.hash) history.pushState(null, "", address());
  refresh();
}

const moveTo = (moves, options) => choose({ at: Object.assign([...state.at], moves) }, options);
