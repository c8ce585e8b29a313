// Builds and updates elements. A string among the children always becomes text, never markup.

export const byId = (id) => document.getElementById(id);

// An object ahead of the children holds attributes. Children that are null, false or empty are left out.
function furnish(element, children) {
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) if (value != null) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

// `name` is a tag and its classes, such as "p.note.small".
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  return furnish(element, children);
}

export const svg = (tag, ...children) => furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), children);

// Changes only what differs, so that the focus, a selection and a scroll position outlast an update.
export function fill(parent, ...children) {
  const [fresh, old] = [[...el("div", children).childNodes], [...parent.childNodes]];
  old.slice(fresh.length).forEach((node) => node.remove());
  fresh.forEach((node, index) => {
    const known = old[index];
    if (!known) return parent.append(node);
    if (known.isEqualNode(node)) return;
    if (node.nodeType !== Node.ELEMENT_NODE || known.nodeName !== node.nodeName) return known.replaceWith(node);
    for (const name of known.getAttributeNames()) if (!node.hasAttribute(name)) known.removeAttribute(name);
    for (const { name, value } of node.attributes) if (known.getAttribute(name) !== value) known.setAttribute(name, value);
    fill(known, [...node.childNodes]);
  });
}

// Elements are reused for other content, so a click is handled by the attribute `data-NAME`, not by a listener of their own.
export function onClick(name, act, within = document) {
  within.addEventListener("click", (event) => {
    const control = event.target.closest(`[data-${name}]`);
    if (!control) return;
    event.preventDefault();
    if (control.getAttribute("aria-disabled") !== "true") act(control.getAttribute(`data-${name}`));
  });
}

// Moves the view and the focus together, so that the keyboard goes on from there.
export function goTo(element) {
  element.scrollIntoView({ block: "start" });
  element.focus({ preventScroll: true });
}

// Gives a function that says whether some of the element is on screen.
export function whileInSight(element, onEnter) {
  let isInSight = false;
  new IntersectionObserver((entries) => {
    isInSight = entries.at(-1).isIntersecting;
    if (isInSight) onEnter();
  }).observe(element);
  return () => isInSight;
}

export const tag = (tone, ...content) => el(`span.tag.${tone}`, content);
export const empty = (...content) => el("p.empty", content);

// joinflow's messages quote names and values in backticks. A backtick inside a value stays as it is.
export const message = (text) => text.split(/`(.*?)`(?![\p{L}\p{N}`])/su).map((part, index) => (index % 2 ? el("code", part || " ") : part));

// A long name or path wraps after its separators, and is never cut.
export const breakable = (text) => text.split(/(?<=[/_])/).map((part, index) => [index > 0 && el("wbr"), part]);

export const place = ({ file, line }) => file && el("span.place", breakable(file), line > 0 && el("span.dim", `:${line}`));

// A column is a heading, or a heading and its class. The keyboard can scroll a table that is too wide.
export function table(label, columns, rows) {
  const described = columns.map((column) => [column].flat());
  const head = described.map(([name, kind]) => el("th", { scope: "col", class: kind }, name));
  const body = rows.map((row) => el("tr", row.map((content, column) => el("td", { class: described[column][1] }, content))));
  return el("div.scroll", { role: "group", "aria-label": label, tabindex: 0 }, el("table", el("thead", el("tr", head)), el("tbody", body)));
}
