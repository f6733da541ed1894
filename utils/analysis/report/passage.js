// Draws a context, with the gold answers, the evidence and the trimmed part marked in it.

// A mark's name is its CSS class. Its tag is printed where such a mark starts.
const MARKS = [
  { name: "gold", meaning: "a gold answer" },
  { name: "evidence", meaning: "evidence that an annotator chose", tag: "annotators" },
  { name: "chosen", meaning: "a passage that the model chose", tag: "model" },
  { name: "unseen", meaning: "trimmed, so the model never saw it" },
];
// A system may retrieve a whole paper as one text, and browsers refuse a pattern of that length.
const MOST_WORDS_IN_PATTERN = 500;
// These three are numbers of characters.
const LONG_SPAN = 30; // A span this long may start or end inside a word.
const SHORTEST_FOLD = 1200;
const KEPT_BESIDE_FOLD = 200;

/** The marked context, after a key to the marks that it has. */
function passageView(details) {
  const pieces = markedPieces(details);
  const nodes = [];
  let marksBefore = [];
  for (const piece of pieces) {
    nodes.push(pieceView(piece, marksBefore));
    marksBefore = piece.marks;
  }
  const used = MARKS.filter((mark) => pieces.some((piece) => piece.marks.includes(mark)));
  return [keyTo(used), element("div", { className: "text context" }, nodes)];
}

function keyTo(marks) {
  if (marks.length === 0) {
    return [];
  }
  const sentences = marks.map((mark) => [
    element("span", { className: mark.name }, "Text like this"),
    ` is ${mark.meaning}. `,
  ]);
  return hint(sentences);
}

/** The context cut wherever a mark starts or ends. Each piece has its `text` and its `marks`. */
function markedPieces(details) {
  const context = details.context;
  const rangesOfAll = (spans) => spans.flatMap((span) => rangesOf(span, context));
  const rangesByMark = {
    gold: rangesOfAll(details.goldSpans),
    evidence: rangesOfAll(details.evidence),
    chosen: rangesOfAll([...details.chosenSpans, ...reportedTexts(details)]),
    unseen: [details.trimmedRange],
  };
  const ends = Object.values(rangesByMark).flat().flatMap((range) => [range.from, range.to]);
  const cuts = [...new Set([...ends, context.length])].sort((first, second) => first - second);

  const pieces = [];
  let from = 0;
  for (const to of cuts.filter((cut) => cut > 0)) {
    const holdsPiece = (range) => range.from <= from && to <= range.to;
    const marks = MARKS.filter((mark) => rangesByMark[mark.name].some(holdsPiece));
    const text = context.slice(from, to);
    const last = pieces.at(-1);
    if (last && classesOf(last.marks) === classesOf(marks)) {
      last.text += text; // Two spans of one kind overlap or touch here.
    } else {
      pieces.push({ text, marks });
    }
    from = to;
  }
  return pieces;
}

function classesOf(marks) {
  return marks.map((mark) => mark.name).join(" ");
}

/** Each place at which the context has the span, as { from, to }. */
function rangesOf(span, context) {
  const lines = nonEmptyLines(span);
  if (lines.length === 0) {
    return [];
  }
  const ranges = rangesOfWords(span.trim(), context);
  if (ranges.length > 0 || lines.length === 1) {
    return ranges;
  }
  // A heading, or another order of passages, may part the paragraphs of one span.
  return lines.flatMap((line) => rangesOf(line, context));
}

/** The lines of a span that the context lacks, and that therefore get no mark. */
function linesNotIn(context, span) {
  const isInContext = (text) => rangesOfWords(text.trim(), context).length > 0;
  const lines = nonEmptyLines(span);
  if (lines.length === 0 || isInContext(span)) {
    return [];
  }
  return lines.filter((line) => !isInContext(line));
}

function nonEmptyLines(text) {
  return text.split("\n").filter((line) => line.trim());
}

/** Where the span's words follow each other, with any white space between them. */
function rangesOfWords(span, context) {
  const words = span.split(/\s+/);
  if (words.length > MOST_WORDS_IN_PATTERN) {
    return rangesOfManyWords(words, context);
  }
  let pattern = words.map(escapedForPattern).join("\\s*");
  if (span.length < LONG_SPAN) { // "RNN" must not be found in "ARNN" or in "RNNs".
    const letterOrDigit = /[\p{L}\p{N}]/u;
    if (letterOrDigit.test(span.at(0))) {
      pattern = `(?<!${letterOrDigit.source})${pattern}`;
    }
    if (letterOrDigit.test(span.at(-1))) {
      pattern = `${pattern}(?!${letterOrDigit.source})`;
    }
  }
  const matches = [...context.matchAll(new RegExp(pattern, "gu"))];
  return matches.map((match) => ({ from: match.index, to: match.index + match[0].length }));
}

/** As `rangesOfWords`, for a span that is too long for one pattern: its halves must adjoin. */
function rangesOfManyWords(words, context) {
  const middle = Math.floor(words.length / 2);
  const firstHalves = rangesOfWords(words.slice(0, middle).join(" "), context);
  const secondHalves = rangesOfWords(words.slice(middle).join(" "), context);
  const ranges = [];
  for (const first of firstHalves) {
    const second = secondHalves.find((range) => range.from >= first.to);
    if (second && context.slice(first.to, second.from).trim() === "") {
      ranges.push({ from: first.from, to: second.to });
    }
  }
  return ranges;
}

function escapedForPattern(word) {
  return word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
}

function pieceView(piece, marksBefore) {
  const className = classesOf(piece.marks);
  const isHighlighted = piece.marks.some((mark) => mark.name !== "unseen");
  if (!isHighlighted) {
    return withMiddleFolded(piece.text, className);
  }
  const node = element("mark", { className }, piece.text);
  const starting = piece.marks.filter((mark) => mark.tag && !marksBefore.includes(mark));
  if (starting.length > 0) {
    node.dataset.starts = starting.map((mark) => mark.tag).join(" + ");
  }
  return node;
}

/** A text with no highlight. If it is long, all but its first and last paragraphs are folded. */
function withMiddleFolded(text, className) {
  const span = (part) => element("span", { className }, part);
  const firstBreak = text.indexOf("\n", KEPT_BESIDE_FOLD);
  const lastBreak = text.lastIndexOf("\n", text.length - KEPT_BESIDE_FOLD);
  if (firstBreak === -1 || lastBreak - firstBreak < SHORTEST_FOLD) {
    return span(text);
  }
  const start = text.slice(0, firstBreak + 1);
  const middle = text.slice(firstBreak + 1, lastBreak + 1);
  const end = text.slice(lastBreak + 1);
  const wordCount = middle.trim().split(/\s+/).length;
  const remark = className === "unseen" ? ", trimmed" : "";
  return [span(start), folded(`${wordCount} more words${remark}`, span(middle)), span(end)];
}
