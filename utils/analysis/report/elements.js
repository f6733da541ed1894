// Builds elements. Every text becomes a text node, so no reply or question can act as markup.

// Control codes, the marks that reorder text, and halves of surrogate pairs, as in messages.py.
const UNPRINTABLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]/gu;

function spellOut(character) {
  const code = character.charCodeAt(0);
  const digits = code.toString(16);
  return code < 256 ? "\\x" + digits.padStart(2, "0") : "\\u" + digits;
}

function find(selector) {
  return document.querySelector(selector);
}

function findAll(selector) {
  return [...document.querySelectorAll(selector)];
}

/** A new element. Each child is a text, an element, or a list of these. */
function element(tag, properties, ...children) {
  const node = document.createElement(tag);
  Object.assign(node, properties);
  for (const child of children.flat(Infinity)) {
    node.append(typeof child === "string" ? child.replace(UNPRINTABLE, spellOut) : child);
  }
  return node;
}

function paragraph(...content) {
  return element("p", {}, content);
}

function hint(...content) {
  return element("p", { className: "hint" }, content);
}

/** A grey box that keeps the text's line breaks. */
function textBox(text) {
  return element("div", { className: "text" }, text);
}

/** Several texts in one grey box, as a list with bullets ("ul") or numbers ("ol"). */
function textList(tag, texts) {
  const items = texts.map((text) => element("li", {}, text));
  return element(tag, { className: "texts" }, items);
}

function titled(title, ...content) {
  return [element("h4", {}, title), content];
}

function folded(title, content) {
  return element("details", {}, element("summary", {}, title), content);
}

function link(href, label) {
  return element("a", { href }, label);
}

/** A badge for each distinct word. */
function badges(words) {
  return [...new Set(words)].map((word) => element("span", { className: "badge" }, word));
}

/** A coloured "A" or "B" in a pair, and plain words such as "the model" otherwise. */
function sideName(section, side) {
  const className = isPair(section) ? `name side${side}` : "";
  return element("span", { className }, section.sides[side]);
}
