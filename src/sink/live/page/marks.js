// Paints the rows of a panel on the canvas, which takes many thousands in its stride.

import { themed } from "./dom.js";
import { isFiltered, isPareto, shareOf, state } from "./state.js";

/**
 * @typedef {import("./state.js").Row} Row
 * A row's `path` is the x and y of each of its corners in turn. A dot has one.
 * @typedef {{key: number | null, left: number, top: number, right: number, bottom: number, flat: boolean, axes: number[],
 *   scales: import("./state.js").Scale[], across: (place: number) => number, path: (row: Row) => number[],
 *   result: Row[], others: Row[], dimmed: Row[], passing: number}} Panel
 */

/**
 * The edge of the region that a layer dominates, with that region tinted for the first.
 * @type {(context: CanvasRenderingContext2D, panel: Panel, layer: number, colour: string) => void}
 */
const paintStaircase = (context, panel, layer, colour) => {
  const [xSign, ySign] = panel.axes.map((axis) => (state.scene.axes[axis].better === "lower" ? 1 : -1));
  const places = panel.result.filter((row) => row.layer === layer).map(panel.path).sort((a, b) => xSign * (a[0] - b[0]));
  if (!places.length) return;
  const worstX = xSign > 0 ? panel.right : panel.left, worstY = ySign > 0 ? panel.top : panel.bottom;
  let best = worstY;
  context.beginPath();
  context.moveTo(places[0][0], best);
  for (const [x, y] of places) {
    if (ySign * y <= ySign * best) continue;
    context.lineTo(x, best);
    context.lineTo(x, (best = y));
  }
  context.lineTo(worstX, best);
  Object.assign(context, { strokeStyle: colour, fillStyle: colour, globalAlpha: 0.8, lineWidth: 1.5 }).stroke();
  context.lineTo(worstX, worstY);
  if (layer === 1) Object.assign(context, { globalAlpha: 0.06 }).fill();
};

/** @type {(context: CanvasRenderingContext2D, panel: Panel, colourOf: (row: Row) => string) => void} */
export const paintPanel = (context, panel, colourOf) => {
  const { left, top, right, bottom, flat, result, scales } = panel, grey = themed("other");
  /** @type {(rows: Row[], colour: (row: Row) => string, alpha: number, size: number) => void} */
  const paint = (rows, colour, alpha, size) => {
    Object.assign(context, { globalAlpha: alpha });
    for (let index = rows.length - 1; index >= 0; index--) {
      const path = panel.path(rows[index]), { chance } = rows[index];
      const scale = chance === undefined ? 1 : 0.4 + 1.3 * Math.sqrt(chance);
      context.lineWidth = size * scale;
      context[path.length > 2 ? "strokeStyle" : "fillStyle"] = colour(rows[index]);
      context.beginPath();
      for (let at = 0; at < path.length; at += 2) context.lineTo(path[at], path[at + 1]);
      if (path.length > 2) context.stroke();
      else if (size < 1.6 && flat) context.fillRect(path[0] - size, path[1] - size, 2 * size, 2 * size);
      else {
        context.arc(path[0], path[1], scale * (flat ? size : 3 * size), 0, 2 * Math.PI);
        context.fill();
      }
    }
  };
  if (flat) {
    Object.assign(context, { globalAlpha: 1, fillStyle: themed("rule") });
    scales[0].ticks.forEach(([tick]) => context.fillRect(Math.round(left + (right - left) * shareOf(scales[0], tick)), top, 1, bottom - top));
    scales[1].ticks.forEach(([tick]) => context.fillRect(left, Math.round(bottom - (bottom - top) * shareOf(scales[1], tick)), right - left, 1));
  }
  const crowd = Math.sqrt(result.length), radius = Math.min(right - left < 400 ? 3.5 : 4.5, Math.max(1.1, 70 / crowd));
  const isSparse = panel.others.length < 200 && right - left >= 400;
  paint(panel.others, () => grey, flat ? (isSparse ? 0.8 : 0.5) : Math.min(0.6, 3 / Math.sqrt(panel.others.length)), flat ? (isSparse ? 0.7 * radius : 1.9) : 1);
  paint(panel.dimmed, () => grey, flat ? 0.3 : 0.14, flat ? Math.min(radius, 70 / Math.sqrt(panel.dimmed.length)) : 1);
  const isOneFront = result.every((row) => row.key === result[0].key), { axes } = state.scene;
  if (flat && isOneFront && result.every((row) => row.probability === undefined) && isPareto() && !isFiltered() && axes.length === 2 && panel.axes[0] !== panel.axes[1] && axes.every(({ better }) => typeof better === "string")) {
    themed("layers").split(" ").slice(0, state.scene.goal === "near" ? 1 : undefined).forEach((colour, index) => paintStaircase(context, panel, index + 1, colour));
  }
  paint(result, colourOf, flat ? Math.min(1, Math.max(0.6, 30 / crowd)) : Math.min(0.85, 8 / crowd), flat ? radius : crowd > 12 ? 1 : 1.5);
};
