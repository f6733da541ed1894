// The list of questions. The whole view stands in the URL's fragment, and is drawn from it.
const PAGE_SIZE = 50;
const WRONG_BELOW = 0.5;
const FILTERS = ["wrong", ...flags, "not counted"];
const find = (selector) => document.querySelector(selector);
const [form, list, pane, tasks] = ["form", "#list", "#question", "[name=task]"].map(find);
let view, section, matching, page, drawn;

const currentView = () => new URLSearchParams(location.hash.slice(1));
const links = () => [...list.querySelectorAll("a")];

function linkTo(changes) {
  const next = new URLSearchParams({ task: section.key, ...Object.fromEntries(view), ...changes });
  return "#" + new URLSearchParams([...next].filter(([, value]) => value));
}
const linkToEntry = (entry) => linkTo({ open: entry.id, page: "" });

// Typing and stepping replace the last entry of the history, so that Back skips over them.
function go(link, replaces = false) {
  history[replaces ? "replaceState" : "pushState"](null, "", link);
  draw();
}

function sortsOf({ sides }) {
  const by = (key, label, value) => [
    [key, [`lowest first: ${label}`, value]],
    [`-${key}`, [`highest first: ${label}`, (entry) => -value(entry)]],
  ];
  return new Map([
    ["", ["data order"]],
    ...sides.flatMap((name, place) =>
      by(`score${place + 1}`, sides.length > 1 ? name : "score", (entry) => entry.scores[place])),
    ...(sides.length > 1
      ? by("difference", "A minus B", ({ scores }) => scores[0] - scores[1])
      : []),
  ]);
}

function hasFilter(entry, place, name) {
  if (name === "not counted") return !entry.counts;
  return name === "wrong" ? entry.counts && entry.scores[place] < WRONG_BELOW : entry.sides[place].flags.includes(name);
}

function matchingEntries(ticked) {
  const [query, group] = [squeezed(view.get("search") ?? "").toLowerCase(), view.get("group")];
  // Every word must occur, in any order. Quotation marks keep a phrase together.
  const terms = [...query.matchAll(/"([^"]+)"|[^\s"]+/g)].map((match) => match[1] ?? match[0]);
  const searched = (entry) => (entry.searched ??= [
    ...entry.sides.flatMap((side) => [side.id, side.title, side.question, side.reply, side.error ?? ""]), ...entry.gold,
  ].map(squeezed).join("\n").toLowerCase());
  const found = entriesOf(section).filter((entry) =>
    entry.sides.some((_, place) => ticked.every((name) => hasFilter(entry, place, name))) &&
    (!group || entry.groups.includes(group)) &&
    terms.every((term) => searched(entry).includes(term)));
  const value = sortsOf(section).get(view.get("sort"))?.[1];
  // Questions that do not count have no score, and come last.
  return value ? found.sort((x, y) => y.counts - x.counts || (x.counts && value(x) - value(y))) : found;
}

function drawControls(ticked) {
  const option = (value, label) => element("option", { value }, label);
  if (drawn?.section !== section) {
    tasks.selectedIndex = sections.indexOf(section);
    document.querySelectorAll(".of-section").forEach((block, place) => (block.hidden = place % sections.length !== tasks.selectedIndex));
    form.group.replaceChildren(option("", "all groups"), ...section.groups.map((group) => option(group, group)));
    form.sort.replaceChildren(...[...sortsOf(section)].map(([key, [label]]) => option(key, label)));
  }
  for (const name of ["search", "group", "sort"]) {
    if (form[name].value !== (view.get(name) ?? "")) form[name].value = view.get(name) ?? "";
  }
  const found = matchingEntries([]);
  for (const box of form.only) {
    const counts = section.sides.map((_, place) => found.filter((entry) => hasFilter(entry, place, box.value)).length);
    box.checked = ticked.includes(box.value);
    box.parentNode.hidden = !box.checked && !counts.some(Boolean);
    box.parentNode.lastChild.textContent = ` (${counts.join(", ")})`;
  }
}

function listItem(entry) {
  const lines = entry.sides.map((side, place) => element("span", { className: "line" },
    entry.sides[1] && sideName(section, place),
    element("span", { className: "score" }, asScore(entry.scores[place])),
    element("span", {}, side.answer)));
  const gap = entry.scores[0] - entry.scores[1];
  const marks = badges([...(!entry.counts ? ["not counted"] : gap ? [`A \u2212 B = ${gap > 0 ? "+" : ""}${asScore(gap)}`] : []), ...entry.sides.flatMap((side) => side.flags)]);
  const place = element("span", { className: "line place" },
    element("span", {}, entry.sides[0].title), entry.turn !== null && element("span", {}, `turn ${entry.turn}`));
  const link = element("a", { href: linkToEntry(entry), tabIndex: -1 }, entry.sides[0].question || entry.id, marks, place, lines);
  link.entry = entry;
  return element("li", {}, link);
}

function drawList() {
  const [total, pages] = [entriesOf(section).length, Math.ceil(matching.length / PAGE_SIZE)];
  list.replaceChildren(...matching.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE).map(listItem));
  list.scrollTop = 0;
  const uncounted = matching.filter((entry) => !entry.counts).length;
  find("[role=status]").textContent = !matching.length
    ? `No question matches, of ${total}.${total ? " Clear the search or a filter." : ""}`
    : `${matching.length} of ${total} questions${uncounted ? `, ${uncounted} not counted in ${section.metric}` : ""}`;
  const [previous, label, next] = find("#browse nav").children;
  label.textContent = `Page ${page} of ${pages}`;
  [previous.ariaDisabled, next.ariaDisabled, label.parentNode.hidden] = [page === 1, page >= pages, pages < 2];
}

// One question of the list is a stop for Tab, so that Tab leaves the list at once.
function makeTabStop(entry) {
  const stop = links().find((link) => link.entry === entry) ?? links()[0];
  for (const link of links()) link.tabIndex = link === stop ? 0 : -1;
  return stop;
}

// From a question that the filters hide, go on from its own place, and first through its dialogue.
function neighbour(from, step) {
  if (matching.includes(from)) return matching[matching.indexOf(from) + step];
  const [all, matches] = [entriesOf(section), new Set(matching)];
  const onward = step > 0 ? all.slice(all.indexOf(from) + 1) : all.slice(0, all.indexOf(from)).reverse();
  const match = onward.find((entry) => matches.has(entry));
  return match?.cluster !== from.cluster && onward[0]?.cluster === from.cluster ? onward[0] : match;
}

function drawQuestion(open) {
  [pane.hidden, find("#figures").hidden] = [!open, Boolean(open)];
  for (const link of links()) link.ariaCurrent = link.entry === open ? "true" : null;
  const stop = makeTabStop(open ?? drawn?.open);
  if (open) {
    const step = (label, entry) => entry && element("a", { href: linkToEntry(entry) }, label);
    const moves = element("nav", { ariaLabel: "Other questions" },
      element("a", { href: linkTo({ open: "", page }) }, "Back to the list"),
      step("Previous question", neighbour(open, -1)), step("Next question", neighbour(open, 1)));
    pane.replaceChildren(moves, ...questionView(section, open, linkToEntry));
    if (open !== drawn?.open) {
      stop?.scrollIntoView({ block: "nearest" });
      pane.querySelector("h2").focus({ preventScroll: true });
      for (const scroller of [pane, window]) scroller.scrollTo(0, 0);
    }
  } else if (drawn?.open && drawn.section === section && !form.contains(document.activeElement)) {
    stop?.focus();
  }
}

function draw() {
  view = currentView();
  section = sections.find((candidate) => candidate.key === view.get("task")) ?? sections[0];
  const ticked = (view.get("only") ?? "").split(",").filter((name) => FILTERS.includes(name));
  const choice = JSON.stringify([section.key, ticked, ...["search", "group", "sort"].map((name) => view.get(name))]);
  if (choice !== drawn?.choice) {
    drawControls(ticked);
    matching = matchingEntries(ticked);
  }
  const open = view.has("open") ? entriesOf(section).find((entry) => entry.id === view.get("open")) : undefined;
  const ownPage = Math.floor(matching.indexOf(open) / PAGE_SIZE) + 1 || (open && drawn?.page) || 1;
  const wanted = Math.trunc(Number(view.get("page"))) || ownPage;
  page = Math.max(1, Math.min(wanted, Math.ceil(matching.length / PAGE_SIZE)));
  if (choice !== drawn?.choice || page !== drawn.page) drawList();
  drawQuestion(open);
  drawn = { section, choice, page, open };
}

function moveBy(step) {
  const focused = document.activeElement.entry;
  const from = drawn.open ?? focused;
  const entry = from ? neighbour(from, step) : links().find((link) => !link.tabIndex)?.entry;
  if (!entry) return;
  if (drawn.open) return go(linkToEntry(entry), true);
  const wanted = Math.floor(matching.indexOf(entry) / PAGE_SIZE) + 1;
  if (wanted !== page) go(linkTo({ page: wanted }), true);
  makeTabStop(entry).focus();
}

function onKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (event.key === "Escape" && drawn.open) {
    event.preventDefault();
    document.activeElement.blur();
    go(linkTo({ open: "", page }));
  } else if (step && !event.target.closest("select, #figures")) { // there the arrows do their usual work
    event.preventDefault();
    moveBy(step);
  }
}

function onInput(event) {
  const only = [...form.only].filter((box) => box.checked).map((box) => box.value).join(",");
  const [search, group, sort] = [form.search.value, form.group.value, form.sort.value];
  const goesOnTyping = event.target === form.search && view.has("search");
  go(linkTo({ search, group, sort, only, page: "", open: "" }), goesOnTyping);
}

function start() {
  find("fieldset").append(...FILTERS.map((value) => element("label", {},
    element("input", { type: "checkbox", name: "only", value }),
    value === "wrong" ? ` wrong (below ${WRONG_BELOW})` : ` ${value}`, element("span", {}))));
  if (!matchMedia("(min-width: 56rem)").matches) {
    for (const block of document.querySelectorAll(".more")) block.open = false;
  }
  form.addEventListener("input", onInput);
  form.addEventListener("submit", (event) => event.preventDefault());
  tasks.addEventListener("change", () => {
    const next = sections[tasks.selectedIndex];
    const [group, sort] = [view.get("group"), view.get("sort")];
    const kept = { group: next.groups.includes(group) ? group : "", sort: sortsOf(next).has(sort) ? sort : "" };
    go(linkTo({ ...kept, task: next.key, page: "", open: "" }));
  });
  for (const button of document.querySelectorAll("[data-step]")) {
    button.addEventListener("click", () => {
      if (button.ariaDisabled === "true") return;
      go(linkTo({ page: page + Number(button.dataset.step) }));
      find("[role=status]").scrollIntoView({ block: "nearest" });
    });
  }
  for (const button of document.querySelectorAll(".command + button")) {
    button.addEventListener("click", () => {
      getSelection().selectAllChildren(button.previousElementSibling);
      if (document.execCommand("copy")) button.textContent = "Copied"; // it needs no secure origin
    });
  }
  document.addEventListener("keydown", onKey);
  window.addEventListener("popstate", draw);
  draw();
}

if (sections.length) start();
else find("#browse").hidden = find("header label").hidden = true;
