// Who is best among the chosen deciders: in the advice, the standings, the map, and pair by pair.

const lead = measures[0], { verdicts } = data;
const compared = data.target === null ? lead.title : `${lead.title}, distance from ${data.target}`;
// The winner of a race is near enough to the best, which says less than that it beats the others.
const isRace = data.indifference !== null;
const claims = isRace
  ? { clear: "wins the race", best: "wins the race", tied: "are still in the race", wins: "Wins", solid: "the winner of its race", cells: ["out", "still in", "winner"] }
  : { clear: "is clearly best", best: "is the best", tied: "are tied for best", wins: "Clear wins", solid: "one clear winner", cells: ["worse", "tied for best", "best"] };
const [FIRST, TIE, SECOND] = range(3);
const pairs = new Map(data.pairs.flatMap((pair) => [[`${pair.a} ${pair.b}`, pair], [`${pair.b} ${pair.a}`, pair]]));
const pairOf = (a, b) => pairs.get(`${a} ${b}`);
const namesOf = (chosen) => listing(chosen.map((decider) => deciders[decider].short));
const regretOf = (decider, moves) => read(verdicts.field, "regret", of(decider, moves));
const lowestFirst = (items, value) => [...items].sort((a, b) => Number.isNaN(value(a)) - Number.isNaN(value(b)) || value(a) - value(b) || 0);
const bestFirst = (moves) => (verdicts ? lowestFirst(state.chosen, (decider) => regretOf(decider, moves)) : state.chosen);

const missing = (chosen, moves) => !isFinished(chosen, moves) && "url(#missing)";
const missingKey = () => data.finished.columns.value.includes(0) && areaKey("runs are missing", ["url(#missing)"]);
const winnerKeys = (chosen) => [...chosen.map((decider) => areaKey(deciders[decider].short, [deciders[decider].colour], deciders[decider])), areaKey("tie", [NEUTRAL, "url(#tie)"]), missingKey()];

const lacksRuns = (decider, moves) => read(verdicts.field, "lacks_runs", of(decider, moves)) === 1;

// The leader first, and all that it does not surely beat. There are none where the page cannot judge.
function contenders(moves) {
  const ranked = bestFirst(moves).filter((decider) => !Number.isNaN(regretOf(decider, moves))), [leader, ...others] = ranked;
  const asUsual = () => ranked.filter((decider) => read(verdicts.field, "contender", of(decider, moves)));
  if (isUsualChoice()) return asUsual();
  if (!ranked.length) return [];
  if (isRace) return survivors(ranked, asUsual(), moves);
  const isUneven = ranked.some((decider) => lacksRuns(decider, moves));
  // A large page lacks some pairs. The usual verdicts still serve where the usual leader is among the chosen.
  if (!others.every((other) => pairOf(leader, other))) return !isUneven && regretOf(leader, moves) === 0 && data.usual.length === deciders.length ? asUsual() : [];
  const column = others.length > 1 ? "together" : "verdict";
  const beats = (a, b) => pairOf(a, b) && read(pairOf(a, b).field, column, moves) === (a < b ? FIRST : SECOND);
  if (!isUneven) return [leader, ...others.filter((other) => !beats(leader, other))];
  // As in `compare`: the fewest, from the best value down, such that one of them surely beats each of the rest.
  return ranked.slice(0, 1 + greatest(ranked.map((behind) => ranked.findIndex((ahead) => ahead === behind || beats(ahead, behind)))));
}

// The usual winner stays one among fewer rivals. Without it, another must survive against each of the chosen.
function survivors(ranked, usual, moves) {
  const isSettled = data.usual.filter((decider) => read(verdicts.field, "contender", of(decider, moves))).length === 1;
  if (isSettled && usual.length) return usual;
  const racers = ranked.filter((decider) => data.usual.includes(decider));
  const unbeatenBy = (a) => racers.filter((b) => b === a || !pairOf(a, b) || read(pairOf(a, b).field, "together", moves) !== (a < b ? FIRST : SECOND));
  const left = lowestFirst(racers.filter((a) => racers.every((b) => a === b || pairOf(a, b))).map(unbeatenBy), (each) => each.length);
  return left[0] ?? [];
}

function verdictAt(moves) {
  if (!isSetting(moves)) return data.hasSettings ? "there is no such setting" : "there is no such element";
  const best = contenders(moves);
  return best.length > 1 ? `${namesOf(best)} ${claims.tied}` : best.length ? `${namesOf(best)} ${claims.clear}` : "this page cannot name a winner";
}

// Rows of decider, mean, mean regret, worst regret, wins and ties.
function standings() {
  if (isUsualChoice()) return verdicts.standings.map((row) => row.map(Number));
  const points = everySetting(), rows = new Map(state.chosen.map((decider) => [decider, [decider, 0, 0, 0, 0, 0]]));
  for (const moves of points) {
    const best = contenders(moves), floor = regretOf(bestFirst(moves)[0], moves);
    for (const [decider, row] of rows) {
      const regret = regretOf(decider, moves) === floor ? 0 : regretOf(decider, moves) - floor;
      row[1] += read(lead.field, "value", of(decider, moves)) / points.length;
      row[2] += regret / points.length;
      row[3] = Math.max(row[3], regret);
      row[best.length > 1 ? 5 : 4] += best.includes(decider);
    }
  }
  return lowestFirst([...rows.values()], (row) => row[2]);
}

// It stands in for the full advice while the reader has another choice of deciders.
function adviceOnChoice() {
  const hidden = range(deciders.length).filter((decider) => !state.chosen.includes(decider)), points = everySetting().length;
  const restore = html("p", { class: "gap" }, hidden.length ? `You have left out ${namesOf(hidden)}. ` : "You have added a decider that is shown the truth. ",
    button("Restore the full advice", () => choose({ chosen: data.usual })));
  if (!verdicts || state.chosen.length < 2) return [html("h1", {}, `This page now shows ${namesOf(state.chosen)} only.`), restore];
  const rows = standings(), winning = rows.filter((row) => row[4]), isFlattered = (decider) => !data.onlyStops && everySetting().some((moves) => lacksRuns(decider, moves) && contenders(moves).length > 1);
  const unbeaten = rows.filter((row) => row[4] + row[5] === points && !isFlattered(row[0])).map(([decider]) => decider);
  const unjudged = everySetting().filter((moves) => !contenders(moves).length).length;
  const everywhere = axes.length ? " in every setting" : "";
  const headline = winning[0]?.[4] === points ? `${namesOf([winning[0][0]])} ${claims.best}${everywhere}`
    : winning.length && unbeaten.length ? `${namesOf(unbeaten.slice(0, 1))} ${claims.best}, or ${isRace ? "is still in it" : "tied for best"},${everywhere}`
      : winning.length > 1 ? "the best depends on the setting" : unjudged ? "this page cannot name a winner" : "there is no clear winner";
  const details = winning.map(([decider, , , , wins]) => html("li", {}, `${namesOf([decider])} ${claims.clear} in ${whole(wins)} of the ${counted(points, "setting")}.`));
  if (unjudged) details.push(html("li", {}, `In ${counted(unjudged, "setting")} the page lacks the runs or the pairs to judge by.`));
  return [html("h1", {}, `Among ${namesOf(state.chosen)}, ${headline}.`), axes.length > 0 && html("ul", { class: "details" }, details), restore];
}

function standingsTable() {
  const rows = standings(), scope = data.isCut && !isUsualChoice() ? "over the settings that the charts show" : "over all settings";
  return figure("Standings", scope, table(["Decider", `${lead.title}, mean`, claims.wins, "Ties for best", "Mean regret", "Worst regret"],
    rows.map(([decider, mean, regret, worst, wins, ties]) => [deciderCell(decider), numberCell(mean, shown(mean)), countCell(wins), countCell(ties), numberCell(regret, shown(regret)), numberCell(worst, shown(worst))])),
  note("Regret is how far a decider lies behind the best one in the same setting. Means count each setting alike."));
}

function winnerMap() {
  const cell = (moves) => {
    const best = contenders(moves), [first, second] = best, colour = deciders[first]?.colour, isTied = best.length > 1;
    const fill = !isTied ? colour : regretOf(first, moves) === regretOf(second, moves) ? NEUTRAL : tinted(colour, 0.22);
    return { fills: [fill, isTied && "url(#tie)", missing(state.chosen, moves)], looks: best.sort((a, b) => a - b).map((decider) => deciders[decider]) };
  };
  return figure("Which decider is best, and where", where([state.x, state.y]),
    map({ title: "The best decider in each setting", cell, tip: verdictAt, keys: winnerKeys(state.chosen), height: 330 }),
    note(`A solid cell has ${claims.solid}. A hatched one is a tie, tinted for the decider that leads and, where there is room, marked with the tied deciders. A blank one has no verdict. Choose a cell to move the whole page to that setting.`));
}

// The reader's two if both are chosen and were compared, and else the best that are.
function chosenPair() {
  const among = (first) => [first, ...inOrder()].filter((decider) => state.chosen.includes(decider));
  const a = among(state.a).find((decider) => state.chosen.some((other) => pairOf(decider, other)));
  return [a, among(state.b).find((other) => pairOf(a, other))];
}

// A stored pair serves both orders.
function differenceAt(a, b, moves) {
  const pair = pairOf(a, b), { value, stderr, low, high } = estimate(pair.field, moves), verdict = read(pair.field, "verdict", moves);
  const better = [pair.a, undefined, pair.b][verdict], isTied = verdict === TIE;
  const without = Number.isNaN(low) ? "–" : verdicts ? "tie" : low > 0 || high < 0 ? "they differ" : "no sure difference";
  return {
    ...(pair.a === a ? { value, low, high } : { value: -value, low: -high, high: -low }), stderr, better, isTied,
    isUnlisted: !isSetting(moves),
    isFinished: isFinished([a, b], moves), text: better === undefined ? without : `${namesOf([better])} is better`,
  };
}

function pairCharts(a, b) {
  const [first, second] = [a, b].map((decider) => deciders[decider].short), title = `${first} − ${second}`;
  const estimates = everyPoint([state.x]).map((moves) => differenceAt(a, b, moves));
  const look = { short: title, colour: INK, dashes: [], sign: "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0" };
  const tip = (moves) => `${title} = ${shown(differenceAt(a, b, moves).value)}: ${differenceAt(a, b, moves).text}`;
  const cell = (moves) => {
    const { better, isTied } = differenceAt(a, b, moves);
    return { fills: [isTied ? NEUTRAL : deciders[better]?.colour, isTied && "url(#tie)", missing([a, b], moves)], looks: better === undefined ? [] : [deciders[better]] };
  };
  const scale = measureScale(estimates, { landmarks: [0], log: lead.log });
  return html("div", { class: "split" },
    figure(`${compared}: ${title}`, where([state.x]),
      curves({ ruler: rulerOf(dimensions[state.x]), series: [{ look, estimates }], title: "Difference", scale, axis: state.x, tip, keys: [], height: 290 }),
      note(`Below 0, ${first} ${data.target === null ? "has the lower value" : `is nearer to ${data.target}`}. The intervals hold at ${data.percent} for all settings at once.`)),
    verdicts && figure(`The better of ${first} and ${second}`, where([state.x, state.y]),
      map({ title: "The better of the two in each setting", cell, tip, keys: winnerKeys([a, b]), height: 290 })));
}

function pairTable(a) {
  const name = deciders[a].short, hasCounts = axes.length > 0 && verdicts;
  const rows = inOrder().filter((other) => pairOf(a, other)).map((other) => {
    const { counts } = pairOf(a, other), here = differenceAt(a, other), own = a < other ? [FIRST, TIE, SECOND] : [SECOND, TIE, FIRST];
    return [deciderCell(other), estimateCell(here), intervalCell(here), here.text, ...(hasCounts ? own.map((verdict) => countCell(counts[verdict])) : [])];
  });
  const counts = hasCounts ? [`Settings that ${name} wins`, "Ties", "Settings that the other wins"] : [];
  return figure(`${compared}: ${name} against the others`, where(), table(["The other", `${name} − the other`, "Interval", "Verdict", ...counts], rows));
}

function comparisons() {
  const options = (keeps) => () => inOrder().filter(keeps).map((decider) => [decider, deciders[decider].short]);
  return [
    html("div", { class: "controls" },
      dropdown("Compare", options((a) => state.chosen.some((b) => pairOf(a, b))), () => chosenPair()[0], (a) => choose({ a })),
      axes.length > 0 && dropdown("with", options((b) => pairOf(chosenPair()[0], b)), () => chosenPair()[1], (b) => choose({ b }))),
    live(() => {
      const [a, b] = chosenPair();
      return b === undefined ? note("The chosen deciders make no pair to compare.") : [axes.length > 0 && pairCharts(a, b), pairTable(a)];
    }),
  ];
}
