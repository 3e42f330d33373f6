// Pointing, choosing and brushing in the chart, by mouse, finger or keyboard.

import { chart } from "./chart.js";
import { byId } from "./dom.js";
import { choose, pointAt, setRange, state, valueAt } from "./state.js";

/** @typedef {{x: number, y: number, panel: import("./marks.js").Panel | undefined}} Spot */

/** How near, in pixels, the pointer must be to a row or an axis, and how far a drag must go. */
const REACH = 14, DRAG = 4;

/** @type {(event: PointerEvent) => Spot} */
const spotOf = (event) => {
  const box = byId("chart").getBoundingClientRect(), x = event.clientX - box.left, y = event.clientY - box.top;
  return { x, y, panel: chart.panels.find(({ left, top, right, bottom }) => x > left - REACH && x < right + REACH && y > top - REACH && y < bottom + REACH) };
};

/** @type {(spot: Spot) => import("./state.js").Row | null} */
const rowAt = ({ x, y, panel }) => {
  let nearest = null, least = REACH;
  for (const row of panel ? panel.result.concat(panel.others) : []) {
    const path = panel ? panel.path(row) : [];
    let distance = Math.hypot(path[path.length - 2] - x, path[path.length - 1] - y);
    for (let at = 0; at + 2 < path.length; at += 2) {
      const share = (x - path[at]) / (path[at + 2] - path[at]);
      if (share >= 0 && share <= 1) distance = Math.abs(path[at + 1] + share * (path[at + 3] - path[at + 1]) - y);
    }
    // Of two rows about as near, the one in the result is meant.
    if (!row.layer) distance += 3;
    if (distance < least) [nearest, least] = [row, distance];
  }
  return nearest;
};

/**
 * The axes that a drag from this spot sets, as places in its panel.
 * @type {(spot: Spot) => number[]}
 */
const brushedAt = ({ x, panel }) => (panel ? panel.axes.map((_, place) => place).filter((place) => panel.flat || Math.abs(panel.across(place) - x) < 2 * REACH) : []);

/** @type {(event: KeyboardEvent) => void} */
const onChartKey = (event) => {
  const step = { ArrowRight: 1, ArrowLeft: -1, ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    const list = ["ArrowUp", "ArrowDown"].includes(event.key) ? "others" : "result";
    const rows = chart.panels.flatMap((panel) => [...panel[list]].sort((a, b) => Number(a.at[panel.axes[0]]) - Number(b.at[panel.axes[0]])));
    const now = rows.findIndex((row) => row === state.pointed);
    pointAt(rows[now < 0 && step < 0 ? rows.length - 1 : (now + step + rows.length) % rows.length] || null);
  } else if (event.key === "Enter" || event.key === " ") choose(state.pointed);
  else if (event.key === "Escape") [pointAt, choose].forEach((act) => act(null));
  else return;
  event.preventDefault();
};

/** @returns {void} */
export function listenToChart() {
  const area = byId("chart");
  /** @type {Spot | null} */
  let start = null, isDragging = false;
  area.addEventListener("pointerdown", (event) => {
    [start, isDragging] = [spotOf(event), false];
    area.setPointerCapture(event.pointerId);
  });
  area.addEventListener("pointermove", (event) => {
    const spot = spotOf(event), from = start;
    if (!from || !from.panel) return pointAt(rowAt(spot));
    isDragging = isDragging || Math.hypot(spot.x - from.x, spot.y - from.y) > DRAG;
    const { left, top, right, bottom, flat, axes } = from.panel;
    for (const place of isDragging ? brushedAt(from) : []) {
      const shares = [from, spot].map(({ x, y }) => (flat && place === 0 ? (x - left) / (right - left) : (bottom - y) / (bottom - top)));
      setRange(axes[place], shares.sort((a, b) => a - b).map((share, end) => valueAt(axes[place], share, end)));
      state.pointed = null;
      state.update("marks");
    }
  });
  area.addEventListener("pointerup", () => {
    const from = start;
    start = null;
    if (!from || !from.panel || isDragging) return;
    const row = rowAt(from), { axes, flat } = from.panel;
    // A click on a brushed axis, or beside every dot, lets go of the range.
    const released = flat && row ? [] : brushedAt(from).filter((place) => state.ranges[axes[place]]);
    released.forEach((place) => (state.ranges[axes[place]] = null));
    if (released.length) state.update("marks");
    else choose(row);
  });
  area.addEventListener("pointercancel", () => (start = null));
  ["pointerleave", "blur"].forEach((name) => area.addEventListener(name, () => pointAt(null)));
  area.addEventListener("keydown", onChartKey);
}
