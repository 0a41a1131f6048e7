// DOM helpers. A string child always becomes a text node, so data is never parsed as markup.

/** Return the element with `id`. */
export const getElement = (id) => document.getElementById(id);

const flattenChildren = (children) => children.flat(Infinity).filter(Boolean);

/** Return a `tag` element. False or null `attributes` and falsy `children` are omitted; `onNAME` adds a listener. */
export function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, children);
}

/** Return the SVG element `tag` with `attributes`. */
export function createSvgElement(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** Replace the children of `element` with the truthy `children`, and return `element`. */
export function setChildren(element, ...children) {
  element.replaceChildren();
  for (const child of flattenChildren(children)) element.append(child);
  return element;
}

/** Return the placeholder paragraph of an empty panel. */
export const createEmptyState = (text) => createElement("p", { class: "empty" }, text);

/** Return a badge with `text`, coloured by the verdict status `tone`. */
export const createBadge = (text, tone) => createElement("span", { class: "badge", "data-tone": tone }, text);

/** Return `count` followed by the singular or plural of `noun`. */
export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Return the trimmed, non-empty lines of `text`. */
export const splitLines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

/** Scroll `container` until `element` is visible. `scrollIntoView` would also scroll the page. */
export function scrollIntoContainer(element, container, margin = 24) {
  const elementRect = element.getBoundingClientRect();
  const containerRect = container.getBoundingClientRect();
  const above = elementRect.top - margin - containerRect.top;
  const below = elementRect.bottom + margin - containerRect.bottom;
  if (above < 0) container.scrollTop += above;
  else if (below > 0) container.scrollTop += Math.min(above, below);
}
