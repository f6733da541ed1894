// Reads what page_data.py lays out. All its text goes into the page as text nodes.
const parsed = (id) => JSON.parse(document.getElementById(id).textContent);
const [{ flags, sections }, lists] = ["sections", "lists"].map(parsed);
let details;

function rowOf({ tables, texts, lines }, table, number) {
  const unpacked = (value) => Array.isArray(value) ? value.map(unpacked)
    : typeof value === "string" ? texts[value].map((line) => lines[line]).join("\n") : value;
  return Object.fromEntries(Object.entries(tables[table]).map(([name, column]) => [name, unpacked(column[number])]));
}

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

// A section's questions are unpacked only when it is first shown.
function entriesOf(section) {
  return (section.entries ??= (lists.tables[section.key]?.sides ?? []).map((numbers, place) => {
    const entry = rowOf(lists, section.key, place);
    const sides = numbers.map((number) => ({ number, ...rowOf(lists, "replies", number) }));
    return { ...entry, sides, id: sides[0].id, counts: !entry.scores.includes(null) };
  }));
}

function detailOf(side) {
  const row = rowOf((details ??= parsed("details")), "replies", side.number);
  const shown = row.parts[0] + row.parts[2];
  return { ...row, shown, context: row.parts.join(""), prompt: row.around.join(row.isInPrompt ? shown : "") };
}
