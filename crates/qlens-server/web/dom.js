// Making elements, and bringing those on screen up to date. Text only ever becomes text nodes.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

const SVG_TAGS = ["svg", "path"];

/**
 * `tag` can carry classes, as in `td.number`. `key` keeps an element's identity when rows move.
 * @param {string} tag
 * @param {Attributes | null} [attributes]
 * @param {...Child} children
 */
export function h(tag, attributes, ...children) {
  const [name = "div", ...classes] = tag.split(".");
  const element = SVG_TAGS.includes(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  const { key, class: more, ...rest } = attributes ?? {};
  const all = { ...rest, "data-key": key, class: [...classes, more].filter(Boolean).join(" ") || null };
  for (const [attribute, value] of Object.entries(all)) {
    if (value !== null && value !== undefined && value !== false) {
      setAttribute(element, attribute, value === true ? "" : String(value));
    }
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Child} child @returns {Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (!child) return [];
  return [typeof child === "string" ? document.createTextNode(child) : child];
}

/** @param {HTMLElement | SVGElement} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  // The content security policy allows styles only through the style object.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * Changes only what differs, so that scroll, focus, selection and half-typed text all stay.
 * @param {Element} parent @param {Child} content
 */
export function patch(parent, content) {
  const focused = document.activeElement;
  patchChildren(parent, nodes(content));
  // Moving a row takes the focus from it.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute("data-key") ?? node.classList[0]}` : "";
}

/** @param {Node} parent @param {Node[]} wanted */
function patchChildren(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const kept = wanted.map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    if (old) patchNode(old, fresh);
    return old ?? fresh;
  });
  [...spare.values()].flat().forEach((node) => node.remove());
  /** @type {Node | null} */
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} old @param {Node} fresh */
function patchNode(old, fresh) {
  if (!(old instanceof HTMLElement || old instanceof SVGElement) || !(fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old instanceof HTMLInputElement && fresh instanceof HTMLInputElement) {
    if (old.defaultValue !== fresh.defaultValue && old.value !== fresh.value) old.value = fresh.value;
    old.checked = fresh.checked;
  }
  const chosen = fresh instanceof HTMLSelectElement ? fresh.value : null;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  // Whether a section is open is the viewer's choice, once it is on screen.
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && name !== "open") setAttribute(old, name, value);
  }
  patchChildren(old, [...fresh.childNodes]);
  if (old instanceof HTMLSelectElement && chosen !== null && old.value !== chosen) old.value = chosen;
}

/** A fraction as a CSS length, kept within its box. @param {number} fraction */
export function percent(fraction) {
  return `${(Math.min(Math.max(fraction || 0, 0), 1) * 100).toFixed(2)}%`;
}
