// Which entries a view lists, and in what order: the search, the group, the filters and the sort.

const WRONG_BELOW = 0.5;

// Each filter is a checkbox. `holds` tells whether it is true of one side of an entry.
const FILTERS = [
  {
    name: "wrong",
    label: `wrong (below ${WRONG_BELOW})`,
    holds: (entry, side) => entry.isCounted && entry.scores[side] < WRONG_BELOW,
  },
  ...FINDINGS.map((name) => ({
    name,
    label: name,
    holds: (entry, side) => entry.replies[side].findings.includes(name),
  })),
  { name: "not counted", label: "not counted", holds: (entry) => !entry.isCounted },
];

/** The entries to list for a view, in its order. */
function matchingEntries(view) {
  const sides = sidesOf(view.section);
  const ticked = FILTERS.filter((filter) => view.ticked.includes(filter.name));
  const passes = (entry, side) => ticked.every((filter) => filter.holds(entry, side));
  const entries = searchedEntries(view).filter(
    (entry) => sides.some((side) => passes(entry, side)),
  );
  const sort = sortsOf(view.section).find((candidate) => candidate.key === view.sort);
  return sort?.sortValue ? sortedBy(entries, sort.sortValue) : entries;
}

/** For each side, how many of the searched entries a filter holds of. */
function filterCounts(filter, searched, view) {
  return sidesOf(view.section).map(
    (side) => searched.filter((entry) => filter.holds(entry, side)).length,
  );
}

/** The entries that are in the view's group and match its search. */
function searchedEntries(view) {
  const terms = searchTerms(view.search);
  return entriesOf(view.section).filter((entry) => {
    const isInGroup = !view.group || entry.groups.includes(view.group);
    return isInGroup && terms.every((term) => searchedText(entry).includes(term));
  });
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
    for (const reply of entry.replies) {
      texts.push(reply.id, reply.title, reply.question, reply.reply, reply.error ?? "");
    }
    entry.searchedText = texts.map(normalized).join("\n");
  }
  return entry.searchedText;
}

/** The text without the differences that a search ignores. */
function normalized(text) {
  return withSingleSpaces(text).toLowerCase();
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
