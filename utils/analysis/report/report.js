// Draws the questions that page_data.py lays out. All their text goes in as text nodes.
"use strict";
const parsed = (id) => JSON.parse(document.getElementById(id).textContent);
const { strings, samples, sections } = parsed("lists");
const [ID, TITLE, QUESTION, ANSWER, REPLY, TYPE, FLAGS] = [0, 1, 2, 3, 4, 5, 6];
const FLAG = { empty: 1, trimmed: 2, format: 4 };
const WRONG_BELOW = 0.5;
const ROWS_DRAWN = 24;
let details, height; // of a row, measured once, since that lays out the whole page

// As `visible` in messages.py.
const UNPRINTABLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]/gu;
function spelledOut(mark) {
  const code = mark.charCodeAt(0);
  return code < 256 ? "\\x" + code.toString(16).padStart(2, "0") : "\\u" + code.toString(16);
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children) {
    node.append(typeof child === "string" ? child.replace(UNPRINTABLE, spelledOut) : child);
  }
  return node;
}

const field = (sample, name) => strings[samples[sample][name]];
const gold = (row) => row[0].map((index) => strings[index]);
const typeOf = (row) => row[1].map((sample) => field(sample, TYPE)).find(Boolean) ?? "";

function cellValues(row) {
  const [, sides, scores] = row;
  const texts = [field(sides[0], QUESTION), gold(row).join(" | ")];
  const difference = scores.length > 1 ? [scores[0] - scores[1]] : [];
  return [...texts, ...sides.map((sample) => field(sample, ANSWER)), ...scores, ...difference];
}

function searchText(row) {
  const own = row[1].flatMap((sample) => [ID, TITLE, QUESTION, REPLY].map((name) => field(sample, name)));
  return [...own, ...gold(row)].join("\n").toLowerCase();
}

function passage(text, start, end, spans, cutOffset) {
  const isGold = new Uint8Array(text.length);
  for (const span of spans.filter(Boolean)) {
    for (let at = text.indexOf(span); at >= 0; at = text.indexOf(span, at + span.length)) {
      isGold.fill(1, at, at + span.length);
    }
  }
  const box = element("div", "text");
  const cut = (words) => box.append(element("span", "cut", `\u2702 ${words} \u2702`));
  if (cutOffset) cut(`the protocol cuts the first ${cutOffset} characters`);
  for (let from = 0, at = 1; at <= text.length; at++) {
    if (at < text.length && at !== start && at !== end && isGold[at] === isGold[from]) continue;
    const unseen = from < start || from >= end;
    if (from === end) cut(end ? "trimmed from here on" : "the prompt does not hold this text whole");
    if (from === start && start) cut("trimmed up to here");
    box.append(element(isGold[from] ? "mark" : "span", unseen ? "unseen" : "", text.slice(from, at)));
    from = at;
  }
  return box;
}

function sideView(sample, title) {
  details ??= parsed("details");
  const whole = (index) => details.texts[index].map((line) => details.lines[line]).join("\n");
  const detail = details.samples[sample];
  const [context, before, after, history] = detail.slice(0, 4).map(whole);
  const [start, end, spans, cutOffset] = detail.slice(4);
  const view = element("article", "");
  const add = (heading, content) => view.append(element("h4", "", title + heading), content);
  add("answer taken", element("div", "text", field(sample, ANSWER)));
  add("whole reply", element("div", "text", field(sample, REPLY)));
  if (history) add("history", element("div", "text", history));
  const marked = spans.map((line) => details.lines[line]);
  add("passage, with gold spans marked", passage(context, start, end, marked, cutOffset));
  const prompt = element("div", "text", before + context.slice(start, end) + after);
  view.append(element("details", "", element("summary", "", title + "prompt as sent"), prompt));
  return view;
}

function showDetail(place, row) {
  const [first] = row[1];
  const source = element("small", "", ` ${field(first, TITLE)} ${field(first, ID)}`);
  const golds = element("div", "text", gold(row).join("\n"));
  const views = row[1].map((sample, side) => sideView(sample, row[1].length > 1 ? "AB"[side] + ": " : ""));
  const heading = element("h3", "", field(first, QUESTION), source);
  place.replaceChildren(heading, element("div", "gold", element("h4", "", "gold answers"), golds), ...views);
  for (const view of views) {
    const mark = view.querySelector("mark");
    if (mark) mark.parentNode.scrollTop = mark.offsetTop - 60;
  }
}

function setUp(section, rows) {
  const list = section.querySelector(".list");
  const body = list.querySelector("tbody");
  const headers = [...list.querySelectorAll("th")];
  const search = section.querySelector("input[type=search]");
  const types = section.querySelector("select");
  let shown = rows, chosen, drawnFrom, searchTexts;

  function draw(force) {
    const top = force === true ? 0 : list.scrollTop;
    const from = Math.max(0, Math.min(Math.floor(top / (height ?? 1)) - 6, shown.length - ROWS_DRAWN));
    if (from === drawnFrom && force !== true) return;
    drawnFrom = from;
    const inView = shown.slice(from, from + ROWS_DRAWN);
    body.replaceChildren(...inView.map(tableRow));
    height ??= body.rows[1]?.getBoundingClientRect().height;
    body.style.setProperty("--above", `${from * (height ?? 0)}px`);
    body.style.setProperty("--below", `${(shown.length - from - inView.length) * (height ?? 0)}px`);
  }

  function tableRow(row) {
    const cells = cellValues(row).map((value) => {
      const isText = typeof value === "string";
      return element("td", isText ? "" : "number", element("div", "", isText ? value : value?.toFixed(4) ?? "N/A"));
    });
    const node = element("tr", "", ...cells);
    node.tabIndex = 0;
    node.setAttribute("aria-selected", row === chosen);
    node.onclick = () => {
      chosen = row;
      for (const other of body.rows) other.setAttribute("aria-selected", other === node);
      showDetail(section.querySelector(".detail"), row);
    };
    node.onkeydown = (event) => event.key === "Enter" && node.click();
    return node;
  }

  function filter() {
    const ticked = [...section.querySelectorAll("input:checked")].map((box) => box.name);
    const flags = ticked.reduce((all, name) => all | (FLAG[name] ?? 0), 0);
    const query = search.value.toLowerCase();
    if (query) searchTexts ??= new Map(rows.map((row) => [row, searchText(row)]));
    const matches = (row, sample, side) =>
      (samples[sample][FLAGS] & flags) === flags &&
      (!ticked.includes("wrong") || (row[2][side] ?? 1) < WRONG_BELOW);
    shown = rows.filter((row) =>
      row[1].some((sample, side) => matches(row, sample, side)) &&
      (!types.value || typeOf(row) === types.value) &&
      (!query || searchTexts.get(row).includes(query)));
    section.querySelector("output").textContent = `${shown.length} of ${rows.length} questions`;
    if (drawnFrom !== undefined) list.scrollTop = 0;
    draw(true);
  }

  headers.forEach((header, column) => header.addEventListener("click", () => {
    const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of headers) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    const compare = header.className === "number" ? (x, y) => x - y : new Intl.Collator().compare;
    const keys = new Map(rows.map((row) => [row, cellValues(row)[column]]));
    rows.sort((x, y) => direction * compare(keys.get(x), keys.get(y)));
    filter();
  }));
  for (const type of [...new Set(rows.map(typeOf))].filter(Boolean).sort()) types.add(new Option(type));
  section.querySelector(".filters").addEventListener("input", filter);
  list.addEventListener("scroll", draw);
  filter();
}

document.querySelectorAll("section").forEach((section, index) => {
  if (sections[index].length) setUp(section, sections[index]);
});
