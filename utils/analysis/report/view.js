// The view is all that the reader has chosen. It stands in the URL's fragment, as in
// #task=quac&search=born&only=wrong,empty&open=C_1_q2, so that reload, Back and links all work.

function urlParameters() {
  return new URLSearchParams(location.hash.slice(1));
}

function readView() {
  const parameters = urlParameters();
  const read = (name) => parameters.get(name) ?? "";
  const section = SECTIONS.find((candidate) => candidate.key === read("task"));
  return {
    section: section ?? SECTIONS[0],
    unknownTask: section ? "" : read("task"), // from a link that was made for another file
    search: read("search"),
    group: read("group"),
    sort: read("sort"),
    ticked: read("only").split(","), // the names of the ticked filters
    page: Math.trunc(Number(read("page"))) || null,
    openId: read("open"),
  };
}

/** The link to this view with some parameters changed. An empty value removes its parameter. */
function linkTo(changes) {
  const current = Object.fromEntries(urlParameters());
  const wanted = { ...current, task: readView().section.key, ...changes };
  const nonEmpty = Object.entries(wanted).filter(([, value]) => value);
  return "#" + new URLSearchParams(nonEmpty);
}

/** The link that opens an entry. It names no page, so the list turns to the entry's own. */
function linkToEntry(entry) {
  return linkTo({ open: entry.id, page: "" });
}
