// Reads the JSON that page_data.py writes. packing.py explains how its tables are stored.
//
// A section is one run or a pair of runs. An entry is one of its questions, and has a reply and a
// score for each side. A side is given by its number: 0 for A or the only run, and 1 for B.

function parseScript(id) {
  return JSON.parse(document.getElementById(id).textContent);
}

const { findings: FINDINGS, sections: SECTIONS } = parseScript("sections");
const LISTS = parseScript("lists");
let parsedDetails = null;

/** The tables of long texts. They are most of the page, so they are parsed on first use. */
function detailTables() {
  parsedDetails ??= parseScript("details");
  return parsedDetails;
}

/** A stored value, with each text's number replaced by the text. */
function unpack(packed, value) {
  if (Array.isArray(value)) {
    return value.map((item) => unpack(packed, item));
  }
  if (typeof value === "string") {
    const lineNumbers = packed.texts[value];
    return lineNumbers.map((number) => packed.lines[number]).join("\n");
  }
  return value;
}

/** One row of a table, as an object with a property for each column. */
function readRow(packed, tableName, rowNumber) {
  const row = {};
  for (const [name, column] of Object.entries(packed.tables[tableName])) {
    row[name] = unpack(packed, column[rowNumber]);
  }
  return row;
}

/** A section's entries, in the data's order. They are unpacked when it is first shown. */
function entriesOf(section) {
  if (!section.entries) {
    const table = LISTS.tables[section.key]; // A section without questions has none.
    const length = table ? table.replyNumbers.length : 0;
    section.entries = Array.from({ length }, (_, rowNumber) => readEntry(section, rowNumber));
  }
  return section.entries;
}

function readEntry(section, rowNumber) {
  const entry = readRow(LISTS, section.key, rowNumber);
  entry.replies = entry.replyNumbers.map((number) => readRow(LISTS, "replies", number));
  const first = entry.replies[0];
  entry.id = first.id;
  entry.title = first.title;
  entry.question = first.question;
  entry.isCounted = !entry.scores.includes(null);
  return entry;
}

/** The long texts of one side of an entry, with its context and its prompt put together again. */
function detailsOf(entry, side) {
  const details = readRow(detailTables(), "replies", entry.replyNumbers[side]);
  const [start, trimmed, end] = details.contextParts;
  details.context = start + trimmed + end;
  details.keptContext = start + end;
  details.trimmedRange = { from: start.length, to: start.length + trimmed.length };
  details.prompt = details.promptParts.join(details.keptContext);
  details.isContextInPrompt = details.promptParts.length > 1;
  return details;
}

/** All that a user's system says it retrieved, or named as evidence. */
function reportedTexts(details) {
  const retrieved = details.retrieved ?? [];
  const named = details.namedEvidence ?? [];
  return [...retrieved, ...named];
}

/** One side's reasoning, or null. The search reads it for every entry, and needs no more. */
function reasoningOf(entry, side) {
  const packed = detailTables();
  return unpack(packed, packed.tables.replies.reasoning[entry.replyNumbers[side]]);
}

/** [0] for one run, and [0, 1] for a pair. */
function sidesOf(section) {
  return [...section.sides.keys()];
}

function isPair(section) {
  return section.sides.length === 2;
}

/** The text with one space for each stretch of white space, and none at its ends. */
function withSingleSpaces(text) {
  return text.replace(/\s+/g, " ").trim();
}
