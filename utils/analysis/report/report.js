// Runs the page. Each click or key changes the URL, and `draw` then shows the view that it holds.

const questionPane = find("#question");

// What is on the screen, so that `draw` can leave alone what has not changed.
let shown = { section: null, listKey: null, matching: [], page: 1, open: undefined };

/** Go to a link, as a new step in the browser's history. */
function go(href) {
  history.pushState(null, "", href);
  draw();
}

/** Go to a link in place of the current step, so that Back skips that one. */
function goInPlace(href) {
  history.replaceState(null, "", href);
  draw();
}

function draw() {
  const view = readView();
  const section = view.section;
  if (section !== shown.section) {
    drawSection(section);
  }

  const listKey = JSON.stringify([section.key, view.search, view.group, view.sort, view.ticked]);
  const isNewList = listKey !== shown.listKey;
  if (isNewList) {
    drawControls(view);
  }
  const matching = isNewList ? matchingEntries(view) : shown.matching;
  const open = entryToOpen(view);
  drawNotice(view, open);
  const page = pageToShow(view, matching, open);
  if (isNewList || page !== shown.page) {
    drawList(section, matching, page);
  }

  const before = shown;
  shown = { section, listKey, matching, page, open };
  drawQuestionPane();
  moveFocus(before);
}

/** The entry that the URL names, if this file has it under that task. */
function entryToOpen(view) {
  if (view.unknownTask) {
    return undefined;
  }
  return entriesOf(view.section).find((entry) => entry.id === view.openId);
}

/** Say so if the URL names a task or a question that is not here. */
function drawNotice(view, open) {
  const notice = find("[role=alert]");
  let problem = "";
  if (view.unknownTask) {
    problem = `The link is to the task ${view.unknownTask}, which is not in this file.`;
  } else if (view.openId && !open) {
    problem = `The link is to the question ${view.openId}, which this file lacks for this task.`;
  }
  notice.hidden = !problem;
  notice.replaceChildren(element("span", {}, problem));
}

/** The page that the URL names, or else the one with the open question, or else the first. */
function pageToShow(view, matching, open) {
  let wanted = 1;
  if (view.page) {
    wanted = view.page;
  } else if (open) {
    wanted = pageOf(open, matching) ?? shown.page;
  }
  return Math.max(1, Math.min(wanted, pageCount(matching)));
}

/** Show the open question, or the overview if there is none. */
function drawQuestionPane() {
  const { section, open } = shown;
  questionPane.hidden = !open;
  find("#figures").hidden = Boolean(open);
  highlightInList(open);
  if (open) {
    const parts = [questionLinks(), questionView(section, open)];
    questionPane.replaceChildren(...parts.flat(Infinity));
  }
}

function questionLinks() {
  const links = [link(linkToList(), "Back to the list")];
  const previous = neighbourInList(shown.open, -1);
  if (previous) {
    links.push(link(linkToEntry(previous), "Previous question"));
  }
  const next = neighbourInList(shown.open, 1);
  if (next) {
    links.push(link(linkToEntry(next), "Next question"));
  }
  return element("nav", { ariaLabel: "Other questions" }, links);
}

function linkToList() {
  return linkTo({ open: "", page: shown.page });
}

function neighbourInList(entry, step) {
  return neighbour(shown.section, shown.matching, entry, step);
}

/** Put the focus on a question that was just opened, or on the link of one that was closed. */
function moveFocus(before) {
  const tabStop = makeTabStop(shown.open ?? before.open);
  if (shown.open && shown.open !== before.open) {
    tabStop?.scrollIntoView({ block: "nearest" });
    questionPane.querySelector("h2").focus({ preventScroll: true });
    questionPane.scrollTo(0, 0);
    window.scrollTo(0, 0); // On a narrow screen, it is the window that scrolls.
  }
  const wasClosed = before.open && !shown.open && before.section === shown.section;
  const isUsingControls = form.contains(document.activeElement);
  if (wasClosed && !isUsingControls) {
    tabStop?.focus();
  }
}

function onKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) {
    return;
  }
  const action = actionOfKey(event.key, event.target);
  if (action) {
    event.preventDefault();
    action();
  }
}

/** What a key does while `target` has the focus. Null leaves the key to the browser. */
function actionOfKey(key, target) {
  if (key === "Escape" && shown.open) {
    return closeQuestion;
  }
  const listStep = { ArrowUp: -1, ArrowDown: 1 }[key];
  if (listStep && arrowsBelongToList(target)) {
    return () => moveInList(listStep);
  }
  const questionStep = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (questionStep && shown.open && !target.closest("input, select")) {
    return () => openNeighbour(questionStep);
  }
  return null;
}

/** Whether Up and Down move in the list. Otherwise they scroll what is being read. */
function arrowsBelongToList(target) {
  if (target.closest("select, #figures")) {
    return false;
  }
  return !shown.open || target.closest("#browse") !== null;
}

function closeQuestion() {
  document.activeElement.blur(); // The focus would otherwise stay in the search box.
  go(linkToList());
}

function openNeighbour(step) {
  const entry = neighbourInList(shown.open, step);
  if (entry) {
    go(linkToEntry(entry));
  }
}

/** Move the focus one question down or up. From outside the list, move it into the list. */
function moveInList(step) {
  const focused = document.activeElement.entry;
  if (!focused) {
    listLinks().find((anchor) => anchor.tabIndex === 0)?.focus();
    return;
  }
  const entry = neighbourInList(focused, step);
  if (!entry) {
    return;
  }
  const page = pageOf(entry, shown.matching);
  if (page !== shown.page) {
    goInPlace(linkTo({ page }));
  }
  makeTabStop(entry).focus();
}

function onControlInput(event) {
  const ticked = [...form.only].filter((box) => box.checked);
  const href = linkTo({
    search: form.search.value,
    group: form.group.value,
    sort: form.sort.value,
    only: ticked.map((box) => box.value).join(","),
    page: "",
    open: "",
  });
  // A search is one step in the history, however many letters are typed.
  const goesOnTyping = event.target === form.search && readView().search !== "";
  if (goesOnTyping) {
    goInPlace(href);
  } else {
    go(href);
  }
}

/** Go to the chosen section, keeping the group and the sort if it has them too. */
function onTaskChange() {
  const view = readView();
  const section = SECTIONS[taskMenu.selectedIndex];
  const hasGroup = section.groups.includes(view.group);
  const hasSort = sortsOf(section).some((sort) => sort.key === view.sort);
  go(linkTo({
    task: section.key,
    group: hasGroup ? view.group : "",
    sort: hasSort ? view.sort : "",
    page: "",
    open: "",
  }));
}

function onPageButton(event) {
  const button = event.currentTarget;
  if (button.ariaDisabled === "true") {
    return;
  }
  go(linkTo({ page: shown.page + Number(button.dataset.step) }));
  statusLine.scrollIntoView({ block: "nearest" });
}

function onCopyButton(event) {
  const button = event.currentTarget;
  getSelection().selectAllChildren(button.previousElementSibling);
  // Unlike navigator.clipboard, this also works on a page that is served over plain HTTP.
  if (document.execCommand("copy")) {
    button.textContent = "Copied";
  }
}

/** On a narrow screen the overview stands above the list, which its tables would push away. */
function foldTablesIfNarrow() {
  if (!matchMedia("(min-width: 56rem)").matches) {
    for (const block of findAll(".more")) {
      block.open = false;
    }
  }
}

function start() {
  if (SECTIONS.length === 0) {
    find("#browse").hidden = true;
    find("header label").hidden = true;
    return;
  }
  addFilterBoxes();
  foldTablesIfNarrow();
  form.addEventListener("input", onControlInput);
  form.addEventListener("submit", (event) => event.preventDefault());
  taskMenu.addEventListener("change", onTaskChange);
  for (const button of findAll("#pages button")) {
    button.addEventListener("click", onPageButton);
  }
  for (const button of findAll(".command + button")) {
    button.addEventListener("click", onCopyButton);
  }
  document.addEventListener("keydown", onKey);
  window.addEventListener("popstate", draw); // after Back, and after a click on a link
  draw();
}

start();
