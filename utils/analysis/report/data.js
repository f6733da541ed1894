// Reads what page_data.py lays out. All its text goes into the page as text nodes.
const parsed = (id) => JSON.parse(document.getElementById(id).textContent);
const { flags, strings, replies, sections } = parsed("lists");
let details;

// As `printable` in messages.py.
const UNPRINTABLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]/gu;
function spelledOut(mark) {
  const code = mark.charCodeAt(0);
  return code < 256 ? "\\x" + code.toString(16).padStart(2, "0") : "\\u" + code.toString(16);
}

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat().filter(Boolean)) {
    node.append(typeof child === "string" ? child.replace(UNPRINTABLE, spelledOut) : child);
  }
  return node;
}

const squeezed = (text) => text.replace(/\s+/g, " ").trim();
const asScore = (score) => score?.toFixed(3) ?? "N/A";

function replyOf(number) {
  const [id, title, question, answer, reply] = replies[number].slice(0, 5).map((place) => strings[place]);
  const own = flags.filter((_, bit) => replies[number][5] & (1 << bit));
  return { number, id, title, question, answer, reply, flags: own };
}

// A section's questions are unpacked only when it is first shown.
function entriesOf(section) {
  return (section.unpacked ??= section.entries.map(([gold, sides, scores, groups, cluster, turn, lenientScores]) => ({
    gold: gold.map((place) => strings[place]),
    sides: sides.map(replyOf),
    groups: groups.map((place) => section.groups[place]),
    id: strings[replies[sides[0]][0]],
    counts: !scores.includes(null),
    scores, cluster, turn, lenientScores,
  })));
}

function detailOf(side) {
  details ??= parsed("details");
  const row = details.replies[side.number];
  const joined = (lines) => lines.map((line) => details.lines[line]);
  const whole = (text) => joined(details.texts[text]).join("\n");
  const [context, before, after, history] = row.slice(0, 4).map(whole);
  const [ending, reasoning, error] = row.slice(13).map(whole);
  const [trimStart, trimEnd, isInPrompt, isShown] = row.slice(4, 8);
  const [gold, evidence, chosen, explanations] = row.slice(8, 12).map(joined);
  const shown = context.slice(0, trimStart) + context.slice(trimEnd);
  const prompt = before + (isInPrompt ? shown : "") + after;
  const marks = { gold, evidence, chosen };
  return {
    context, shown, isShown, isInPrompt, prompt, history, trimStart, trimEnd, marks, explanations,
    lenient: row[12], ending, reasoning, error,
  };
}
