// The lettering of a panel: its axes, and the names of rows where they fit.

import { byId, clipped, counted, shape } from "./dom.js";
import { shareOf, showKey, state } from "./state.js";

/** @typedef {import("./marks.js").Panel} Panel */

/** How many rows of a panel are tried for a label. */
const MOST_LABELS = 40;

const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
ruler.font = "11px system-ui, sans-serif";

/** @type {(x: number, y: number, anchor: string, text: string, className?: string) => SVGElement} */
const letter = (x, y, anchor, text, className = "") => shape(byId("axes"), "text", { x, y, "text-anchor": anchor, class: className }, text);

/**
 * Which way an axis gets better, given the arrows towards less and more.
 * @type {(panel: Panel, place: number, arrows: string) => string}
 */
const direction = (panel, place, arrows) => {
  const { better } = state.scene.axes[panel.axes[place]], log = panel.scales[place].knee ? ", log" : "";
  if (typeof better === "string") return `better ${arrows[Number(better === "higher")]}${log}`;
  return `best at ${[...new Set(better.near.map((end) => Number(end.toPrecision(7))))].join(" to ")}${log}`;
};

/** @type {(panel: Panel, place: number, x: number) => void} */
const drawUpright = (panel, place, x) => {
  const scale = panel.scales[place], { time } = state.scene.axes[panel.axes[place]];
  shape(byId("axes"), "line", { x1: x, x2: x, y1: panel.top, y2: panel.bottom });
  let last = Infinity;
  for (const [tick, label] of scale.ticks) {
    const y = panel.bottom - (panel.bottom - panel.top) * shareOf(scale, tick);
    if (last - y < 14) continue;
    shape(byId("axes"), "line", { x1: x - 4, x2: x, y1: (last = y), y2: y });
    (time ? label.split(" ").reverse() : [label]).forEach((part, line) => letter(x - 7, y + 4 - 12 * line, "end", clipped(part, 12)));
  }
};

/** @type {(panel: Panel) => void} */
export const drawAxes = (panel) => {
  const { left, top, right, bottom, key } = panel;
  if (key !== null) {
    const { name, rows } = state.scene.keys[key];
    letter(left, top - 8, "start", clipped(name, Math.floor((right - left - 60) / 8)), "name switch").addEventListener("pointerdown", (event) => {
      event.stopPropagation();
      showKey(name);
    });
    letter(right, top - 8, "end", counted(rows, "row"));
  }
  if (!panel.flat) {
    const room = Math.min(20, Math.floor((right - left) / panel.axes.length / 7) + 2);
    return panel.axes.forEach((axis, place) => {
      drawUpright(panel, place, panel.across(place));
      letter(panel.across(place), bottom + 18, "middle", clipped(state.scene.axes[axis].name, room), "name");
      letter(panel.across(place), bottom + 32, "middle", direction(panel, place, "↓↑"));
    });
  }
  drawUpright(panel, 1, left);
  shape(byId("axes"), "line", { x1: left, x2: right, y1: bottom, y2: bottom });
  let free = -Infinity;
  for (const [tick, label] of panel.scales[0].ticks) {
    const x = left + (right - left) * shareOf(panel.scales[0], tick), text = clipped(label, 24), half = ruler.measureText(text).width / 2;
    if (x - half < free) continue;
    letter(x, bottom + 15, "middle", text);
    free = x + half + 8;
  }
};

/**
 * The names of a scatter's axes, once for all panels.
 * @type {(panel: Panel, width: number, height: number) => void}
 */
export const drawTitles = (panel, width, height) => {
  [letter(width / 2 + 20, height - 6, "middle", ""), letter(0, 13, "start", "")].forEach((title, place) => {
    shape(title, "tspan", { class: "name" }, clipped(state.scene.axes[panel.axes[place]].name, 60));
    shape(title, "tspan", { dx: 8 }, direction(panel, place, ["←→", "↓↑"][place]));
  });
};

/**
 * Marks the picks, and names them and other rows of the first layer where that hides nothing.
 * @type {(panel: Panel, layers: Element[], picks: import("./state.js").Row[]) => void}
 */
export const drawLabels = (panel, [under, parent], picks) => {
  const end = (/** @type {import("./state.js").Row} */ row) => panel.path(row).slice(-2);
  const dot = (/** @type {number[]} */ [x, y], /** @type {number} */ size) => [x - size, y - size, x + size, y + size];
  for (const row of panel.flat ? [] : picks) ["halo", "pick"].forEach((kind) => shape(under, "path", { d: `M${panel.path(row)}`, class: kind }));
  for (const row of [...picks].reverse()) {
    const [x, y] = end(row);
    shape(parent, "circle", { cx: x, cy: y, r: 8, class: "pick" });
    shape(parent, "text", { x, y: y + 3.5, "text-anchor": "middle", class: "pick" }, String(state.picks.get(row)));
  }

  const isCrowded = panel.result.length > (panel.flat ? 2000 : 150);
  const taken = picks.map((row) => dot(end(row), 7)).concat(isCrowded || !panel.flat ? [] : panel.result.map((row) => dot(end(row), 4)));
  const rest = isCrowded ? [] : panel.result.filter((row) => (row.layer === 1 || state.scene.goal === "groups") && !picks.includes(row));
  const [least, most] = panel.flat ? [panel.left + 2, panel.right + 10] : [panel.across(panel.axes.length - 1), panel.right + 10];
  for (const row of picks.concat(rest.slice(0, MOST_LABELS))) {
    const text = clipped(row.name, panel.flat ? 24 : Math.floor((most - least - 10) / 6.6)), wide = ruler.measureText(text).width, [x, y] = end(row);
    const gap = picks.includes(row) || !panel.flat ? 10 : 8;
    const corners = (panel.flat ? [-16, 3, -6.5] : [-6.5]).flatMap((down) => [[x + gap, y + down], [x - gap - wide, y + down]]);
    const box = corners.map(([left, top]) => [left, top, left + wide, top + 13]).find(([left, top, right, bottom]) =>
      left >= least && right <= most && top >= panel.top - 4 && bottom <= panel.bottom + (panel.flat ? 0 : 6) &&
      !taken.some((other) => left < other[2] && other[0] < right && top < other[3] && other[1] < bottom));
    if (!box) continue;
    taken.push(box);
    shape(parent, "text", { x: box[0], y: box[3] - 3, class: "label" }, text);
  }
};
