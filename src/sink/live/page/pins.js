// Pinned rows, side by side, with what each gains and gives up against the others.

import { button, byId, clipped, element, fill } from "./dom.js";
import { MOST_PINS, brief, choose, pinOf, pinnedRows, state, thousands, unitOf, valueOf } from "./state.js";

/** @typedef {import("./state.js").Row} Row */

/**
 * Pins a row, or lets it go. A row too many pushes the oldest pin out.
 * @type {(row: Row) => void}
 */
export const togglePin = (row) => {
  const pins = pinnedRows().map(pinOf), pin = pinOf(row);
  state.pins = pins.includes(pin) ? pins.filter((other) => other !== pin) : [...pins, pin].slice(-MOST_PINS);
  state.update("pins");
};

/**
 * 1 if `row` is better than `other` in a preference, -1 if it is worse, and otherwise 0.
 * @type {(row: Row, other: Row, axis: number) => number}
 */
const edge = (row, other, axis) => {
  const [own, rival] = [row, other].map(({ costs }) => (costs[axis] === null ? Infinity : Number(costs[axis])));
  return Number(own < rival) - Number(own > rival);
};

/**
 * A preference's name, and how far `row` is from `other` in it, as in `price +120`.
 * @type {(row: Row, other: Row, axis: number) => string}
 */
const difference = (row, other, axis) => {
  const { name } = state.scene.axes[axis], unit = unitOf(axis), [own, rival] = [row.at[axis], other.at[axis]];
  if (!unit || own === null || rival === null) return name;
  const size = Math.abs(own - rival) / unit.size, amount = size < 1e4 ? Number(size.toPrecision(4)) : Math.round(size);
  return `${name} ${own > rival ? "+" : "−"}${thousands(String(amount))}${unit.name && ` ${unit.name}`}`;
};

/** @type {(row: Row, other: Row) => Node[]} */
const trade = (row, other) => {
  const list = (/** @type {number} */ sign, /** @type {string} */ verb, /** @type {string} */ kind) => {
    const parts = state.scene.axes.flatMap((_, axis) => (edge(row, other, axis) === sign ? [difference(row, other, axis)] : []));
    return element("div", `${verb}: ${parts.join(", ") || "nothing"}`, parts.length ? kind : "");
  };
  return row === other ? [] : [list(1, "gains", "best"), list(-1, "gives up", "worst")];
};

/** @returns {void} */
export function drawPins() {
  const rows = pinnedRows(), { axes, columns } = state.scene;
  byId("pins-section").hidden = !rows.length;
  byId("pins-note").textContent = rows.length === 1 ? "Pin another row to compare the two." : "";
  /** @type {(name: string, cell: (row: Row) => HTMLElement, className?: string) => HTMLElement} */
  const line = (name, cell, className) => element("tr", [element("th", name), ...rows.map(cell)], className);
  const heading = line("", (row) => {
    const unpin = button("×", () => togglePin(row), "unpin");
    unpin.setAttribute("aria-label", `Unpin ${row.name}`);
    return element("th", [button(clipped(row.name, 60), () => choose(row)), unpin, element("small", row.layer === 1 ? "" : "not on the front")]);
  });
  const values = axes.map(({ name }, axis) => line(name, (row) => {
    const edges = rows.map((other) => edge(row, other, axis));
    return element("td", valueOf(row, axis), edges.includes(1) === edges.includes(-1) ? "" : edges.includes(1) ? "best" : "worst");
  }));
  const trades = rows.length < 2 ? [] : rows.map((other) => line(`against ${clipped(other.name, 30)}`, (row) => element("td", trade(row, other)), "trade"));
  const cell = (/** @type {Row} */ row, /** @type {number} */ column) => brief((row.cells[column] || "").trim());
  const isTelling = (/** @type {string} */ name, /** @type {number} */ column) =>
    !axes.some((axis) => axis.name === name) && rows.some((row) => cell(row, column) !== cell(rows[0], column));
  const extras = columns.flatMap((name, column) => (isTelling(name, column) ? [line(name, (row) => element("td", clipped(cell(row, column), 120)), "other")] : []));
  fill("pins", [heading, ...values, ...trades, ...extras]);
}
