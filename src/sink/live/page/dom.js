// Makes elements. Users' text only ever enters the page as text nodes and attribute values.

export const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
export const input = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (byId(id));
export const grouped = (/** @type {number} */ value) => Math.round(value).toLocaleString("en");
export const counted = (/** @type {number} */ count, /** @type {string} */ noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
export const clipped = (/** @type {string} */ text, /** @type {number} */ most) => (text.length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
export const themed = (/** @type {string} */ name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** @type {(tag: string, content: string | (Node | string)[], className?: string) => HTMLElement} */
export const element = (tag, content, className = "") => {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...(typeof content === "string" ? [content] : content));
  return node;
};

/** @type {(content: string | (Node | string)[], act: () => void, className?: string) => HTMLElement} */
export const button = (content, act, className = "") => Object.assign(element("button", content, className), { onclick: act });

/** @type {(parent: Element, tag: string, attributes: Record<string, string | number>, text?: string) => SVGElement} */
export const shape = (parent, tag, attributes, text = "") => {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, String(value)));
  node.textContent = text;
  return parent.appendChild(node);
};

/**
 * Replaces the children of an element. The focus and the scroll bar stay where they were.
 * @type {(id: string, children: (Node | string)[]) => void}
 */
export const fill = (id, children) => {
  const stops = () => /** @type {HTMLElement[]} */ ([...byId(id).querySelectorAll("button, [tabindex]")]);
  const focused = stops().findIndex((node) => node === document.activeElement);
  const { scrollTop } = byId(id);
  byId(id).replaceChildren(...children);
  if (scrollTop) byId(id).scrollTop = scrollTop;
  const next = stops()[focused];
  if (next) next.focus({ preventScroll: true });
};

/**
 * Replaces the options of a menu, each a value and a label, unless they are the same: it may be open.
 * @type {(id: string, options: string[][], value: string) => void}
 */
export const offer = (id, options, value) => {
  const signature = JSON.stringify(options);
  if (byId(id).dataset.signature !== signature) fill(id, options.map(([option, label]) => new Option(label, option)));
  byId(id).dataset.signature = signature;
  if (input(id).value !== value) input(id).value = value;
};
