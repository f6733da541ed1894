// Which entries a view lists, and in what order: the search, the group, the filters and the sort.

const WRONG_BELOW = 0.5;

// Each filter is a checkbox. `holds` tells whether it is true of one side of an entry.
const SCORE_FILTERS = [
  {
    name: "wrong",
    label: `wrong (below ${WRONG_BELOW})`,
    holds: (entry, side) => entry.isCounted && entry.scores[side] < WRONG_BELOW,
  },
  { name: "not counted", label: "not counted", holds: (entry) => !entry.isCounted },
];
const FINDING_FILTERS = FINDINGS.map((name) => ({
  name,
  label: name,
  holds: (entry, side) => entry.replies[side].findings.includes(name),
}));

// The ticked filters of one set are alternatives, and the sets narrow each other. So "wrong",
// "failed" and "empty" together list the wrong replies that failed or are empty.
const FILTER_SETS = [
  { title: "Score", filters: SCORE_FILTERS },
  { title: "Any of", filters: FINDING_FILTERS },
];

/** The entries to list for a view, in its order. In a pair, one side must pass all filters. */
function matchingEntries(view) {
  const sides = sidesOf(view.section);
  const passes = filterTest(view, FILTER_SETS);
  const entries = searchedEntries(view).filter(
    (entry) => sides.some((side) => passes(entry, side)),
  );
  const sort = sortsOf(view.section).find((candidate) => candidate.key === view.sort);
  return sort?.sortValue ? sortedBy(entries, sort.sortValue) : entries;
}

/** A function that tells whether one side of an entry passes what is ticked in these sets. */
function filterTest(view, sets) {
  const tickedBySet = sets
    .map((set) => set.filters.filter((filter) => view.ticked.includes(filter.name)))
    .filter((ticked) => ticked.length > 0);
  return (entry, side) =>
    tickedBySet.every((ticked) => ticked.some((filter) => filter.holds(entry, side)));
}

/**
 * Maps each filter's name to its number of matching entries on each side. The search, the group
 * and the other set of filters are applied first.
 */
function filterCounts(view) {
  const searched = searchedEntries(view);
  const counts = new Map();
  for (const set of FILTER_SETS) {
    const passesOthers = filterTest(view, FILTER_SETS.filter((other) => other !== set));
    const remainingBySide = sidesOf(view.section).map(
      (side) => searched.filter((entry) => passesOthers(entry, side)),
    );
    for (const filter of set.filters) {
      const countBySide = remainingBySide.map(
        (entries, side) => entries.filter((entry) => filter.holds(entry, side)).length,
      );
      counts.set(filter.name, countBySide);
    }
  }
  return counts;
}

/** The entries that are in the view's group and match its search. */
function searchedEntries(view) {
  const terms = searchTerms(view.search);
  return entriesOf(view.section).filter((entry) => {
    const isInGroup = !view.group || entry.groups.includes(view.group);
    return isInGroup && (hasId(entry, view.search) || hasTerms(entry, terms));
  });
}

/** Only a whole id matches. Ids are long runs of digits, of which most would hold "31". */
function hasId(entry, search) {
  return entry.id === search.trim();
}

function hasTerms(entry, terms) {
  return terms.every((term) => searchedText(entry).includes(term));
}

/** What must all occur, in any order: each word, and each phrase in quotation marks. */
function searchTerms(search) {
  const phraseOrWord = /"(?<phrase>[^"]+)"|(?<word>[^\s"]+)/g;
  const matches = [...normalized(search).matchAll(phraseOrWord)];
  return matches.map((match) => match.groups.phrase ?? match.groups.word);
}

/** All of an entry's texts that the search reads. It is kept, as each keystroke needs it. */
function searchedText(entry) {
  if (entry.searchedText === undefined) {
    const texts = [...entry.goldAnswers];
    for (const [side, reply] of entry.replies.entries()) {
      texts.push(reply.title, reply.question, reply.reply);
      texts.push(reply.error ?? "", reasoningOf(entry, side) ?? "");
    }
    entry.searchedText = texts.map(normalized).join("\n");
  }
  return entry.searchedText;
}

/** The text without what a search ignores: case, spacing, and whether quotes are curly. */
function normalized(text) {
  return withSingleSpaces(text)
    .toLowerCase()
    .replace(/[\u2018-\u201b]/g, "'")
    .replace(/[\u201c-\u201f]/g, '"');
}

/** The choices of the Sort menu. Each but the first lists entries by rising `sortValue`. */
function sortsOf(section) {
  const sorts = [{ key: "", label: "data order", sortValue: null }];
  function addBothWays(key, name, sortValue) {
    const negated = (entry) => -sortValue(entry);
    sorts.push({ key, label: `lowest first: ${name}`, sortValue });
    sorts.push({ key: `-${key}`, label: `highest first: ${name}`, sortValue: negated });
  }
  if (isPair(section)) {
    addBothWays("score1", "A", (entry) => entry.scores[0]);
    addBothWays("score2", "B", (entry) => entry.scores[1]);
    addBothWays("difference", "A minus B", (entry) => entry.scores[0] - entry.scores[1]);
  } else {
    addBothWays("score1", "score", (entry) => entry.scores[0]);
  }
  return sorts;
}

/** The entries by rising value. Those that do not count have no score, and come last. */
function sortedBy(entries, sortValue) {
  const counted = entries.filter((entry) => entry.isCounted);
  const uncounted = entries.filter((entry) => !entry.isCounted);
  counted.sort((first, second) => sortValue(first) - sortValue(second));
  return counted.concat(uncounted);
}

/** The entry after `from` (with `step` 1) or before it (-1). Undefined at the end of the list. */
function neighbour(section, matching, from, step) {
  if (matching.includes(from)) {
    return matching[matching.indexOf(from) + step];
  }
  // The list lacks `from`, as when a dialogue's link led to it. So go on from its place in the
  // data, and finish its dialogue or paper before going to a match in another one.
  const all = entriesOf(section);
  const place = all.indexOf(from);
  const onward = step > 0 ? all.slice(place + 1) : all.slice(0, place).reverse();
  const matches = new Set(matching);
  const nextMatch = onward.find((entry) => matches.has(entry));
  const adjacent = onward[0];
  if (nextMatch?.cluster !== from.cluster && adjacent?.cluster === from.cluster) {
    return adjacent;
  }
  return nextMatch;
}
