// Colours the rows of the result: by layer, along a preference, or by the texts of a column.

import { clipped, input, themed } from "./dom.js";
import { endsOf, namesOf, scaleOf, shareOf, state } from "./state.js";

/**
 * @typedef {import("./state.js").Row} Row
 * Each entry of the legend is a swatch, with the texts before and after it.
 * @typedef {{of: (row: Row) => string, legend: {before?: string, swatch: string, after: string}[]}} Palette
 */

/** The rows of a large result that are looked at to tell a text column. */
const TRIED_ROWS = 2000;

/**
 * The options of the colour menu. A column is offered if it holds texts, and some of them repeat.
 * @returns {string[][]}
 */
export function colourOptions() {
  const { axes, columns, goal, rows } = state.scene, tried = rows.slice(0, TRIED_ROWS);
  const isText = (/** @type {string} */ name, /** @type {number} */ column) => {
    const texts = new Set(tried.map(({ cells }) => cells[column] || ""));
    return !axes.some((axis) => axis.name === name) && texts.size > 1 && texts.size < tried.length && [...texts].some((text) => Number.isNaN(Number(text)));
  };
  const options = (/** @type {string} */ kind, /** @type {string[]} */ names) => names.map((name) => [`${kind}.${name}`, clipped(name, 40)]);
  return [["layer", goal === "skyline" ? "plain" : goal === "near" ? "front or near" : "layer"], ...options("along", namesOf(axes)), ...options("text", columns.filter(isText))];
}

/** @returns {Palette} */
function byLayer() {
  const colours = themed("layers").split(" "), depth = Math.max(1, ...state.result.map((row) => row.layer)), { goal } = state.scene;
  const name = (/** @type {number} */ layer) => {
    if (goal === "likely") return "result, sized by chance";
    if (goal === "near") return layer === 1 ? "front" : "near the front";
    return depth === 1 ? "result" : layer === colours.length && depth > layer ? `layers ${layer} to ${depth}` : `layer ${layer}`;
  };
  return { of: (row) => colours[Math.min(row.layer, colours.length) - 1], legend: colours.slice(0, depth).map((swatch, index) => ({ swatch, after: name(index + 1) })) };
}

/** @type {(axis: number) => Palette} */
const alongAxis = (axis) => {
  const ramp = themed("ramp").split(" "), stops = ramp.map((colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16)));
  const shades = Array.from({ length: 41 }, (_, shade) => {
    const at = (shade / 40) * (stops.length - 1), from = stops[Math.floor(at)], to = stops[Math.ceil(at)];
    return `rgb(${from.map((part, index) => Math.round(part + (to[index] - part) * (at % 1)))})`;
  });
  const scale = scaleOf(axis), shares = state.result.map((row) => shareOf(scale, row.at[axis]));
  const low = Math.min(...shares), span = Math.max(...shares) - low || 1, [least, greatest] = endsOf(state.result, axis);
  return {
    of: (row) => shades[Math.round((40 * (shareOf(scale, row.at[axis]) - low)) / span)],
    legend: least ? [{ before: `${clipped(state.scene.axes[axis].name, 40)}: ${least}`, swatch: `linear-gradient(90deg, ${ramp})`, after: greatest }] : [],
  };
};

/**
 * The commonest texts in the result get a colour each, and the rest share one.
 * @type {(column: number) => Palette}
 */
const byText = (column) => {
  const colours = themed("texts").split(" "), rest = themed("ink"), textOf = (/** @type {Row} */ row) => (row.cells[column] || "").trim();
  /** @type {Map<string, number>} */
  const counts = new Map();
  state.result.map(textOf).forEach((text) => counts.set(text, (counts.get(text) || 0) + 1));
  const commonest = [...counts].sort(([a, often], [b, oftener]) => oftener - often || (a < b ? -1 : 1)).slice(0, colours.length);
  const own = new Map(commonest.map(([text], index) => [text, colours[index]]));
  const legend = [...own].map(([text, swatch]) => ({ swatch, after: clipped(text, 30) || "(none)" }));
  return { of: (row) => own.get(textOf(row)) || rest, legend: counts.size > own.size ? [...legend, { swatch: rest, after: "the rest" }] : legend };
};

/** @returns {Palette} */
export function palette() {
  const { value } = input("colour"), { axes, columns } = state.scene;
  const axis = namesOf(axes).findIndex((name) => value === `along.${name}`), column = columns.findIndex((name) => value === `text.${name}`);
  return axis >= 0 ? alongAxis(axis) : column >= 0 ? byText(column) : byLayer();
}
