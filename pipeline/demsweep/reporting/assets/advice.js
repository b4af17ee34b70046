// The advice for the chosen measure and deciders. It follows advice.py, which words the advice that the page opens with.
//
// A wording is [headline, details]. The `summary` that these functions take is that of verdicts.js.

const MAX_NAMED = 6;

const titlesOf = (rows) => rows.map(({ title }) => title);
const winnersOf = (rows) => sortedBy(rows.filter(({ wins }) => wins), ({ wins }) => -wins);
const hasSettings = () => axesOfMeasure(state.measure).length > 0;

// The start of a headline that names the best decider. Nobody can use an oracle.
function recommend(rows, manner = "") {
  const names = listing(titlesOf(rows), 3, "or");
  return rows.some(({ decider }) => deciders[decider].isOracle) ? `${names}, a baseline that is shown the truth, leads` : `Use ${names}${manner}`;
}

function wordAdvice(summary) {
  const { measure, chosen, settings, rows, isUnfinished } = summary;
  if (!chosen.length) return [`None of the chosen deciders gives the ${measure.noun}.`, []];
  if (!summary.isComplete) return [`This page holds no advice by ${measure.noun} for these deciders.`, []];
  if (!settings.length) return ["No decider applies here.", ["NotApplicable was raised, so there are no runs to judge."]];
  const hasValues = rows.some(({ values }) => values.some((value) => !Number.isNaN(value)));
  if (!hasValues || (isContest() && settings.every(({ contenders }) => !contenders.length))) return nothingToJudge(summary);

  let word = adviceForOneSetting;
  if (!isContest()) word = rangeOfValues;
  else if (data.isMereAgreement) word = adviceWithoutLabels;
  else if (measure.indifference !== null) word = adviceForRace;
  else if (hasSettings()) word = adviceForGrid;
  const [headline, details] = word(summary);
  return [isUnfinished ? `Unfinished. So far: ${headline}` : headline, [...details, ...onInapplicable(summary), ...onInfinite(summary)]];
}

function onInapplicable({ measure, settings, rows }) {
  const sentences = rows.flatMap(({ decider, title }) => {
    const emptyCells = settings.filter(({ position }) => !appliesAt(decider, position)).length;
    const place = hasSettings() ? `in ${counted(emptyCells, "setting")}` : "here";
    return emptyCells ? [`${title} does not apply ${place}, so it has no average, and is not ranked there.`] : [];
  }).slice(0, MAX_NAMED);
  const emptySettings = settingsOf(measure).length - settings.length;
  return emptySettings ? [...sentences, `No decider applies in ${counted(emptySettings, "more setting")}.`] : sentences;
}

function onInfinite({ measure, rows }) {
  const titles = titlesOf(rows.filter(({ values }) => values.some((value) => Math.abs(value) === Infinity)));
  if (!titles.length) return [];
  const place = hasSettings() ? "in some settings " : "";
  return [`The ${measure.noun} is infinite ${place}for ${listing(titles)}: one run with an infinite loss makes it so. \`--cap\` limits each run's loss.`];
}

function nothingToJudge({ measure, settings, rows, isUnfinished }) {
  if (isUnfinished) {
    const unfinished = rows.filter(({ decider }) => settings.some(({ position }) => !isFinished([decider], position)));
    return ["There are too few runs to name a winner.", [`Runs of ${listing(titlesOf(unfinished))} are missing.`]];
  }
  const lacking = rows.filter(({ values }) => values.some(Number.isNaN));
  return ["No winner can be named.", [`The ${measure.noun} is undefined for ${listing(titlesOf(lacking))}.`]];
}

function spanOf(values) {
  const [low, high] = d3.extent(values).map(rounded);
  return low === high ? low : `between ${low} and ${high}`;
}

// Without a rival, or without a better side, there is only the range of the values to tell.
function rangeOfValues({ measure, settings, rows }) {
  if (rows.length > 1) {
    const withValues = rows.filter(({ values }) => !values.every(Number.isNaN)).slice(0, MAX_NAMED);
    const details = withValues.map(({ title, values }) => `For ${title} it is ${spanOf(values)}.`);
    details.push("No winner is named, since neither higher nor lower is always better. A report that is made for this measure, with `--better`, names one.");
    return [`The ${measure.noun} is ${spanOf(rows.flatMap(({ values }) => values))}.`, details];
  }
  const [{ title, values }] = rows;
  const details = ["It is the only decider here, so there is nothing to compare."];
  const [lowest, highest] = [d3.minIndex(values), d3.maxIndex(values)];
  const settingAt = (index) => listing(axesOfMeasure(measure).map((axis) => phrase(axis, settings[index].position[axis])));
  if (lowest !== highest) details.unshift(`It is lowest at ${settingAt(lowest)}, and highest at ${settingAt(highest)}.`);
  return [`The ${measure.noun} of ${title} is ${spanOf(values)}.`, details];
}

function adviceWithoutLabels({ measure, standings: [first, second] }) {
  const values = `${rounded(first.mean)}, against ${rounded(second.mean)} for ${second.title}`;
  return ["Without labels, no decider can be called the best.", [`${first.title} agrees most with the others: its ${measure.noun} is ${values}.`]];
}

function adviceForOneSetting({ measure, standings }) {
  const [first, second] = standings;
  if (Number.isNaN(second.mean)) return [`${recommend([first])}: it is the only one with a value.`, []];
  const lead = `The ${measure.noun} of ${first.title} is ${rounded(first.mean)}, against ${rounded(second.mean)} for ${second.title}.`;
  if (first.wins) {
    const certainty = `Its lead over each of the others is no accident of chance, with ${data.percent} confidence.`;
    return [`${recommend([first])}: it is clearly the best.`, [lead, certainty]];
  }
  const tied = titlesOf(standings.filter(({ ties }) => ties));
  const flattered = onFlattered(standings);
  if (flattered) return [`There is no clear winner among ${listing(tied, 3)}.`, [lead, flattered]];
  const chance = `The differences between ${listing(tied)} could be chance, at ${data.percent} confidence.`;
  return [`There is no clear winner: ${listing(tied, 3)} are tied.`, [lead, chance]];
}

function onFlattered(standings) {
  const titles = titlesOf(standings.filter(({ isFlattered }) => isFlattered));
  if (!titles.length) return "";
  return `The numbers of ${listing(titles)} leave some runs out. A clear winner has the best number, and also beats each of the others on the runs that both answered.`;
}

// A sentence for each decider that wins somewhere, which says in how many settings, and where those lie.
function onWins({ measure, settings, standings }, verb) {
  const winners = winnersOf(standings);
  const sentences = winners.slice(0, MAX_NAMED).map(({ decider, title, wins }) => {
    const won = settings.filter(({ contenders }) => contenders.length === 1 && contenders[0] === decider);
    return `${title} ${verb} in ${withCommas(wins)} of the ${withCommas(settings.length)} settings${regionOf(measure, won)}.`;
  });
  const rest = winners.slice(MAX_NAMED);
  if (rest.length) sentences.push(`The winner is ${listing(titlesOf(rest), 6, "or")} in ${counted(d3.sum(rest, ({ wins }) => wins), "more setting")}.`);
  return sentences;
}

function adviceForGrid(summary) {
  const { measure, settings, standings, rows } = summary;
  const [first, second] = standings;
  const winners = winnersOf(standings);
  if (winners[0]?.wins === settings.length) {
    const details = [`It clearly beats every other decider in each of the ${withCommas(settings.length)} settings that were tried.`];
    // Misses on the two sides of a target would cancel in a mean.
    if (typeof measure.side !== "number" && !Number.isNaN(second.mean)) {
      details.push(`Over all settings, its ${measure.noun} is ${rounded(first.mean)}, against ${rounded(second.mean)} for ${second.title}.`);
    }
    return [`${recommend([first])}: it is the best in every setting.`, details];
  }

  const rivals = rivalsOverall(summary);
  const details = [...(rivals ? [onSingleChoice(summary, rivals)] : []), ...onWins(summary, "is clearly best")];
  const ties = settings.filter(({ contenders }) => contenders.length > 1).length;
  if (ties) details.push(onTies(standings, ties, settings.length));
  const unjudged = settings.filter(({ contenders }) => !contenders.length).length;
  if (unjudged) details.push(`In ${counted(unjudged, "setting")} there is nothing to judge by.`);

  // Two deciders that are nearly the same never win, since they tie with each other. Yet they may beat every winner.
  const elsewhere = settings.filter(({ contenders }) => !winners.some(({ decider }) => contenders.includes(decider)));
  const leadingElsewhere = rows.filter(({ decider }) => elsewhere.some(({ contenders }) => contenders.includes(decider)));
  return [gridHeadline(standings, rivals, leadingElsewhere, ties, settings.length), details];
}

function onTies(standings, ties, settings) {
  const place = `In ${ties === settings ? "all " : ""}${counted(ties, "setting")}`;
  const flattered = onFlattered(standings);
  const tied = listing(titlesOf(standings.filter((row) => row.ties)));
  if (flattered) return `${place} there is no clear winner. The ties are among ${tied}. ${flattered}`;
  return `${place} the best are tied: any lead could be chance. The ties are among ${tied}.`;
}

// The headline where no decider wins every setting. `rivals` are tied with the first standing on average, and those
// `leadingElsewhere` are tied for best in the settings in which every winner is beaten.
function gridHeadline(standings, rivals, leadingElsewhere, ties, settings) {
  const winners = winnersOf(standings);
  const unbeaten = standings.filter((row) => row.wins + row.ties === settings && !row.isFlattered);
  if (winners.length && unbeaten.length) return `${recommend(unbeaten.slice(0, 1))}: it is the best, or tied for best, in every setting.`;
  if (rivals) {
    const bestOnAverage = [standings[0], ...rivals];
    const exceptions = winners.filter((row) => !bestOnAverage.includes(row));
    const but = exceptions.length ? `, but ${listing(titlesOf(exceptions), 2)} ${exceptions.length === 1 ? "wins" : "win"} in places` : "";
    if (!rivals.length) return `${recommend(bestOnAverage, " by default")}: it is the best on average${but}.`;
    if (winners.length && exceptions.length === winners.length) return `${recommend(bestOnAverage, " by default")}: they are tied for best on average${but}.`;
  }
  if (winners.length && 2 * ties > settings) return "In most settings, there is no clear winner.";
  if (winners.length) {
    const verb = winners.length === 1 ? "wins in places" : "each win somewhere";
    const elsewhere = leadingElsewhere.length ? `, and ${listing(titlesOf(leadingElsewhere), 3)} lead elsewhere` : "";
    return `Choose by your setting: ${listing(titlesOf(winners), 3)} ${verb}${elsewhere}.`;
  }
  const alwaysTied = standings.filter((row) => row.ties === settings);
  if (alwaysTied.length > 1) return `There is no clear winner: ${listing(titlesOf(alwaysTied), 3)} are tied in every setting.`;
  return "There is no clear winner in any one setting.";
}

function adviceForRace(summary) {
  const { measure, settings, standings } = summary;
  const winners = winnersOf(standings);
  const details = [];
  if (winners.length) {
    const subject = hasSettings() ? "the winner of a setting" : "it";
    details.push(`With ${data.percent} confidence, no other decider beats ${subject} by ${measure.indifference} or more in ${measure.noun}. A race does not look for smaller leads.`);
  }
  if (winners[0]?.wins === settings.length) return [`${recommend(winners)}: it wins the race${hasSettings() ? " in every setting" : ""}.`, details];
  details.push(...onWins(summary, "wins"));
  const unsettled = settings.filter(({ contenders }) => contenders.length > 1).length;
  if (unsettled) {
    const subject = hasSettings() ? `In ${counted(unsettled, "setting")} the` : "The";
    details.push(`${subject} runs do not settle the race. Still in it are ${listing(titlesOf(standings.filter(({ ties }) => ties)))}.`);
    const place = hasSettings() ? ` in ${withCommas(unsettled)} of the ${withCommas(settings.length)} settings` : "";
    return [`The race is not settled${place}.`, details];
  }
  if (winners.length > 1) return [`Choose by your setting: ${listing(titlesOf(winners), 3)} each win the race somewhere.`, details];
  return [`${recommend(winners)}: it wins the race wherever there is something to judge by.`, details];
}

// The rows that are tied with the first standing in the mean over all settings, or null if that mean cannot tell.
function rivalsOverall({ measure, chosen, settings, rows, standings: [first] }) {
  if (!measure.overall || !Number.isFinite(first.mean + first.meanRegret)) return null;
  const withAMean = chosen.filter((decider) => settings.every(({ position }) => appliesAt(decider, position)));
  if (withAMean.length < 2 || settings.length < settingsOf(measure).length) return null;
  const { contenders, lacksRuns, isUnknown } = verdictAmong(measure.overall, chosen);
  const rivals = rows.filter((row) => row !== first && contenders.includes(row.decider));
  // A lead that is not sure may come from the runs that are left out, and is then no reason to choose.
  const isFlattered = !measure.lacksOnlyLaterRuns && lacksRuns(first.decider);
  return isUnknown || (rivals.length && isFlattered) ? null : rivals;
}

function onSingleChoice({ measure, standings }, rivals) {
  const [first, second] = standings;
  if (rivals.length && first.mean === second.mean) {
    const level = listing(titlesOf(standings.filter(({ mean }) => mean === first.mean)));
    return `Over all settings, ${level} have the same ${measure.noun}: ${rounded(first.mean)}.`;
  }
  const [safest] = sortedBy(standings, ({ worstRegret }) => worstRegret);
  const opening = deciders[first.decider].isOracle ? `${first.title} is the best on average` : `If one choice must serve everywhere, take ${first.title}`;
  const certainty = rivals.length ? `though its lead over ${listing(titlesOf(rivals))} could be chance` : "a lead that is clear";
  const subject = safest === first ? "It is also" : `${safest.title}, however, is`;
  const distance = safest.worstRegret ? `never more than ${rounded(safest.worstRegret)} behind` : "never behind";
  const means = `${rounded(first.mean)}, against ${rounded(second.mean)} for ${second.title}`;
  return `${opening}. Over all settings its ${measure.noun} is ${means}, ${certainty}. ${subject} the safest: ${distance} the best.`;
}

// A clause that describes the smallest box around these settings, or nothing if that is the whole grid.
function regionOf(measure, settings) {
  const bounds = axesOfMeasure(measure).flatMap((axis) => {
    const { title, labels, values, isOfSettings } = dimensions[axis];
    const all = indicesOf(measure.field, axis);
    const reached = new Set(settings.map(({ position }) => position[axis]));
    const inside = all.filter((index) => reached.has(index));
    const [first, last] = [inside[0], inside.at(-1)];
    if (first === last) return [phrase(axis, first)];
    if (!values) {
      const names = inside.map((index) => (isOfSettings ? `(${labels[index]})` : labels[index]));
      return inside.length < all.length ? [`${title} among ${listing(names)}`] : [];
    }
    if (first !== all[0] && last !== all.at(-1)) return [`${title} from ${labels[first]} to ${labels[last]}`];
    if (first !== all[0]) return [`${title} ≥ ${labels[first]}`];
    return last === all.at(-1) ? [] : [`${title} ≤ ${labels[last]}`];
  });
  return bounds.length ? `, ${settings.length > 1 ? "all " : ""}with ${listing(bounds, bounds.length)}` : "";
}

// The caveats of the chosen measure, each with the phrases of the chosen deciders (see caveats.py).
function caveatNotices() {
  return data.caveats.filter((caveat) => caveat.measures.includes(state.measure.name)).map(({ opening, phrases, closing }) => {
    const chosenPhrases = phrases?.filter(([decider]) => state.deciders.includes(decider)).map(([, text]) => text) ?? [""];
    return chosenPhrases.length > 0 && notice(prose(opening + listing(chosenPhrases, MAX_NAMED) + closing));
  });
}

// The advice, for any choice but the usual one.
function adviceOnChoice() {
  const { measure } = state;
  const [headline, details] = wordAdvice(summary());
  const lacksOverallVerdict = summary().isComplete && isContest() && measure.overall && verdictAmong(measure.overall, chosenFor(measure)).isUnknown;
  const hidden = data.usual.filter((decider) => !state.deciders.includes(decider));
  const lacking = state.deciders.filter((decider) => !chosenFor(measure).includes(decider));
  const oracles = allDeciders.filter((decider) => deciders[decider].isOracle && !state.deciders.includes(decider));
  if (oracles.length) details.push(`The advice ignores ${namesOf(oracles)}: a baseline that is shown the truth is no decider to use.`);
  return [
    html("h1", { class: headline.length > 110 && "long" }, headline),
    html("ul", { class: "details" },
      !summary().isComplete && html("li", {}, "There was no room for it, or no time. ", commandFor("report", measure), " gives it."),
      details.map((text) => html("li", {}, prose(text))),
      lacksOverallVerdict && html("li", {}, "This page does not hold the verdict on the mean over all settings. ", commandFor("report", measure), " gives it.")),
    caveatNotices(),
    measure.warnings.map((text) => html("p", { class: "warning" }, prose(text))),
    notice(
      measure !== measures[0] && `This advice goes by ${measure.noun}. `,
      hidden.length > 0 && `You have left out ${namesOf(hidden)}. `,
      lacking.length > 0 && `Left out for giving no ${measure.name}: ${namesOf(lacking)}. `,
      button("Restore the full advice", () => choose({ measure: measures[0], deciders: data.usual }))),
  ];
}
