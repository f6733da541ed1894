// Draws the list of questions, the controls above it and the page buttons below it.

const PAGE_SIZE = 50;
const taskMenu = find("[name=task]");
const form = find("form");
const list = find("#list");
const statusLine = find("[role=status]");

function addFilterBoxes() {
  for (const set of FILTER_SETS) {
    const title = element("span", { className: "hint" }, `${set.title}:`);
    form.append(element("fieldset", { ariaLabel: set.title }, title, set.filters.map(filterBox)));
  }
}

function filterBox(filter) {
  const box = element("input", { type: "checkbox", name: "only", value: filter.name });
  const count = element("span", { className: "count" });
  return element("label", {}, box, ` ${filter.label}`, count);
}

/** Show a section's overview, and fill the menus with its groups and sorts. */
function drawSection(section) {
  const number = SECTIONS.indexOf(section);
  taskMenu.selectedIndex = number;
  for (const block of findAll("[data-section]")) {
    block.hidden = Number(block.dataset.section) !== number;
  }
  const option = (value, label) => element("option", { value }, label);
  const groups = section.groups.map((group) => option(group, group));
  form.group.replaceChildren(option("", "all groups"), ...groups);
  form.sort.replaceChildren(...sortsOf(section).map((sort) => option(sort.key, sort.label)));
}

/** Set the controls to a view, and count the questions of each filter. */
function drawControls(view) {
  for (const name of ["search", "group", "sort"]) {
    if (form[name].value !== view[name]) { // Setting it anew would move the caret.
      form[name].value = view[name];
    }
  }
  const countsByFilter = filterCounts(view);
  for (const box of form.only) {
    const counts = countsByFilter.get(box.value);
    const label = box.closest("label");
    box.checked = view.ticked.includes(box.value);
    label.hidden = !box.checked && counts.every((count) => count === 0);
    label.querySelector(".count").textContent = ` (${counts.join(", ")})`;
  }
  for (const set of findAll("fieldset")) {
    set.hidden = !set.querySelector("label:not([hidden])");
  }
}

function pageCount(matching) {
  return Math.ceil(matching.length / PAGE_SIZE);
}

/** The page that lists an entry, counting from 1. Null if none does. */
function pageOf(entry, matching) {
  const place = matching.indexOf(entry);
  return place === -1 ? null : Math.floor(place / PAGE_SIZE) + 1;
}

function drawList(section, matching, page) {
  const entries = matching.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
  list.replaceChildren(...entries.map((entry) => listItem(section, entry)));
  list.scrollTop = 0;
  statusLine.textContent = statusText(section, matching);

  const pages = pageCount(matching);
  const [previous, label, next] = find("#pages").children;
  find("#pages").hidden = pages < 2;
  label.textContent = `Page ${page} of ${pages}`;
  // A button that was really disabled would lose the keyboard's focus.
  previous.ariaDisabled = page === 1;
  next.ariaDisabled = page >= pages;
}

function statusText(section, matching) {
  const total = entriesOf(section).length;
  if (matching.length === 0) {
    const advice = total > 0 ? " Clear the search or a filter." : "";
    return `No question matches, of ${total}.${advice}`;
  }
  const uncounted = matching.filter((entry) => !entry.isCounted).length;
  const remark = uncounted > 0 ? `, ${uncounted} not counted in ${section.metric}` : "";
  return `${matching.length} of ${total} questions${remark}`;
}

function listItem(section, entry) {
  const anchor = element(
    "a",
    { href: linkToEntry(entry), tabIndex: -1 },
    entry.question || entry.id,
    badges(badgeWords(entry)),
    placeLine(entry),
    sidesOf(section).map((side) => answerLine(section, entry, side)),
  );
  anchor.entry = entry; // The keys start from the entry of the link that has the focus.
  return element("li", {}, anchor);
}

function badgeWords(entry) {
  const findings = entry.replies.flatMap((reply) => reply.findings);
  if (!entry.isCounted) {
    return ["not counted", ...findings];
  }
  if (entry.differenceText) {
    return [`A \u2212 B = ${entry.differenceText}`, ...findings];
  }
  return findings;
}

/** The entry's title, and its turn if it is in a dialogue. */
function placeLine(entry) {
  const parts = [element("span", {}, entry.title)];
  if (entry.turn !== null) {
    parts.push(element("span", {}, `turn ${entry.turn}`));
  }
  return element("span", { className: "line place" }, parts);
}

function answerLine(section, entry, side) {
  const name = isPair(section) ? sideName(section, side) : [];
  const score = element("span", { className: "score" }, entry.scoreTexts[side] ?? "N/A");
  const answer = element("span", {}, entry.replies[side].answer);
  return element("span", { className: "line" }, name, score, answer);
}

function listLinks() {
  return [...list.querySelectorAll("a")];
}

function highlightInList(entry) {
  for (const anchor of listLinks()) {
    anchor.ariaCurrent = anchor.entry === entry ? "true" : null;
  }
}

/**
 * Make the entry's link the only one at which Tab stops, and return it. If this page lacks the
 * entry, that is the first link. With one stop, Tab leaves the list at once.
 */
function makeTabStop(entry) {
  const anchors = listLinks();
  const stop = anchors.find((anchor) => anchor.entry === entry) ?? anchors[0];
  for (const anchor of anchors) {
    anchor.tabIndex = anchor === stop ? 0 : -1;
  }
  return stop;
}
