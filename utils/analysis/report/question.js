// Draws one open question.
const MARKS = {
  gold: { meaning: "a gold answer" },
  evidence: { meaning: "evidence that an annotator chose", tag: "annotators" },
  chosen: { meaning: "a passage that the model chose", tag: "model" },
  unseen: { meaning: "trimmed, so the model never saw it" },
};
const KINDS = Object.keys(MARKS);
const LONG_SPAN = 30; // characters, beyond which a span may start or end inside a word
const FOLD_OVER = 1200; // characters in a row without a mark

const text = (content) => element("div", { className: "text" }, content);
const hint = (...content) => element("p", { className: "hint" }, ...content);
const sideName = (section, place) => element("span", { className: section.sides[1] ? `name side${place}` : "" }, section.sides[place]);
const titled = (title, ...content) => [element("h4", {}, title), ...content.flat()];
const folded = (title, content) => element("details", {}, element("summary", {}, title), content);

// Where a span stands as whole words, with any white space between them.
function placesOf(span, context) {
  const words = span.trim().split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")).join("\\s*");
  const edge = (letter, look) => (span.trim().length < LONG_SPAN && /[\p{L}\p{N}]/u.test(letter) ? `(?${look}![\\p{L}\\p{N}])` : "");
  const pattern = new RegExp(edge(span.trim()[0], "<") + words + edge(span.trim().at(-1), ""), "gu");
  const found = [...context.matchAll(pattern)].map((match) => [match.index, match.index + match[0].length]);
  // A heading, or another order of passages, may part the paragraphs of one span.
  const parts = span.split("\n").filter((part) => part.trim());
  return found.length || parts.length < 2 ? found : parts.flatMap((part) => placesOf(part, context));
}

// For each character of the context, a bit for each kind of mark that it is in.
function markBits({ context, parts, gold, evidence, chosen }) {
  const bits = new Uint8Array(context.length);
  const set = (kind, from, to) => {
    for (let at = from; at < to; at++) bits[at] |= 1 << KINDS.indexOf(kind);
  };
  for (const [kind, spans] of Object.entries({ gold, evidence, chosen })) {
    for (const span of spans.filter((text) => text.trim())) {
      for (const [from, to] of placesOf(span, context)) set(kind, from, to);
    }
  }
  set("unseen", parts[0].length, context.length - parts[2].length);
  return bits;
}

// A long stretch without a mark keeps its first and last paragraph, and folds the rest away.
function stretch(content, className) {
  const span = (part) => element("span", { className }, part);
  const [from, to] = [content.indexOf("\n", 200) + 1, content.lastIndexOf("\n", content.length - 200) + 1];
  if (!from || to - from < FOLD_OVER) return [span(content)];
  const middle = content.slice(from, to);
  const title = `${middle.trim().split(/\s+/).length} more words${className ? ", trimmed" : ""}`;
  return [span(content.slice(0, from)), folded(title, span(middle)), span(content.slice(to))];
}

function passage(detail) {
  const [bits, parts, used] = [markBits(detail), [], new Set()];
  let previous = [];
  for (let from = 0, at = 1; at <= bits.length; at++) {
    if (at < bits.length && bits[at] === bits[from]) continue;
    const kinds = KINDS.filter((_, bit) => bits[from] & (1 << bit));
    const [content, className] = [detail.context.slice(from, at), kinds.join(" ")];
    if (kinds.some((kind) => kind !== "unseen")) {
      const mark = element("mark", { className }, content);
      const tags = kinds.filter((kind) => MARKS[kind].tag && !previous.includes(kind));
      if (tags.length) mark.dataset.starts = tags.map((kind) => MARKS[kind].tag).join(" + ");
      parts.push(mark);
    } else {
      parts.push(...stretch(content, className));
    }
    kinds.forEach((kind) => used.add(kind));
    [previous, from] = [kinds, at];
  }
  const key = KINDS.filter((kind) => used.has(kind)).flatMap((kind) => [
    element("span", { className: kind }, "Text like this"), ` is ${MARKS[kind].meaning}. `,
  ]);
  return [key.length && hint(key), element("div", { className: "text context" }, parts)];
}

function lackedEvidence({ shown, isShown, evidence }) {
  if (!isShown || !evidence.length) return [];
  const seen = squeezed(shown);
  const lacked = evidence.filter((passage) => !seen.includes(squeezed(passage)));
  if (!lacked.length) return [hint("The model was shown every passage that the annotators gave as evidence.")];
  return titled("Evidence that the model was not shown whole", lacked.map((passage) =>
    text(passage.replace(/^FLOAT SELECTED: /, "A table or figure: "))));
}

function replyView(section, entry, place) {
  const side = entry.sides[place];
  const { lenient, ending, reasoning } = detailOf(side);
  const [ownMetric, ownScore] = side.own;
  const lenientScore = entry.lenientScores[place] === null ? "" : ` (${section.metric}_lenient: ${asScore(entry.lenientScores[place])})`;
  const score = entry.counts ? asScore(entry.scores[place]) : `not counted, since ${section.whyUncounted}`;
  return element("article", {},
    element("h3", {}, section.sides[1] ? sideName(section, place) : "The reply", badges(side.flags)),
    element("p", {}, `${section.metric}: `, element("strong", {}, score),
      ownMetric !== section.metric && ownScore !== null && ` (its task's own ${ownMetric}: ${asScore(ownScore)})`),
    side.error ? titled("The request failed", text(side.error)) : titled("Answer that was scored", text(side.answer)),
    lenient !== null && titled(`Lenient answer${lenientScore}`, text(lenient)),
    side.reply.trim() !== side.answer && titled("Whole reply", text(side.reply)),
    reasoning && folded("Reasoning", text(reasoning)),
    ending && hint(ending));
}

function inputView(section, entry, place) {
  const detail = detailOf(entry.sides[place]);
  return element("article", {},
    element("h3", {}, "What ", sideName(section, place), entry.sides[place].error ? " was sent" : " was given"),
    detail.explanations.map((words) => element("p", {}, words)),
    detail.prompt && detail.shown && !detail.isInPrompt && element("p", {}, "The prompt does not hold this context whole."),
    lackedEvidence(detail),
    detail.history && titled(detail.prompt ? "History, as it was sent" : "History", text(detail.history)),
    titled("Context", passage(detail)),
    detail.prompt && folded("The prompt, as it was sent", text(detail.prompt)));
}

function dialogueView(section, entry, linkTo) {
  const turns = entriesOf(section).filter((other) => other.cluster === entry.cluster && other.turn !== null);
  if (turns.length < 2) return [];
  const items = turns.sort((x, y) => x.turn - y.turn).map((turn) => {
    const answers = turn.sides.map((side, place) => element("div", {},
      element("small", {}, section.sides[1] && [sideName(section, place), ", "], `${turn.counts ? asScore(turn.scores[place]) : "not counted"}: `),
      side.reply.trim() || element("em", {}, side.error ? "the request failed" : "no answer")));
    const link = element("a", { href: linkTo(turn) }, `Turn ${turn.turn}: ${turn.sides[0].question}`);
    return element("li", turn === entry ? { ariaCurrent: "true" } : {}, link, answers);
  });
  return [element("h3", {}, "The dialogue"), element("ol", { className: "dialogue" }, items)];
}

function badges(words) {
  return [...new Set(words)].map((word) => element("span", { className: "badge" }, word));
}

function questionView(section, entry, linkTo) {
  const [first] = entry.sides;
  const bySide = (view) => element("div", { className: "sides" }, entry.sides.map((_, place) => view(section, entry, place)));
  return [
    element("h2", { tabIndex: -1 }, first.question || first.id),
    hint([first.title, first.id, ...entry.groups].filter(Boolean).join(" \u00b7 ")),
    ...titled("Gold answers", text(entry.gold.join("\n"))),
    bySide(replyView),
    ...dialogueView(section, entry, linkTo),
    bySide(inputView),
  ];
}
