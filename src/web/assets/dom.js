// Builds elements, and words numbers. A string among the children always becomes text, never markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// `name` is a tag and its classes, such as "p.note.small".
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

// Leaves what has not changed alone, so that a selection and the focus outlast an update.
export function fill(parent, ...children) {
  const fresh = [...el("div", children).childNodes];
  const old = [...parent.childNodes];
  if (fresh.length !== old.length) return parent.replaceChildren(...fresh);
  fresh.forEach((node, index) => {
    const known = old[index];
    if (known.isEqualNode(node)) return;
    const isAlike = node.nodeType === Node.ELEMENT_NODE && known.cloneNode().isEqualNode(node.cloneNode());
    if (isAlike) fill(known, [...node.childNodes]);
    else known.replaceWith(node);
  });
}

export const titled = (element, title) => Object.assign(element, { title });

export const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
export const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
export const rate = (perSecond) => brief(perSecond < 10 ? +perSecond.toFixed(1) : Math.round(perSecond));
export const several = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

export function span(seconds) {
  const s = Math.max(0, Math.floor(seconds));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor(s / 3600) % 24}h`;
}
