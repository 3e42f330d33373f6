// Lays the chart out as one panel, or one for each of the largest keys, and draws it.

import { drawAxes, drawLabels, drawTitles } from "./axes.js";
import { palette } from "./colours.js";
import { byId, clipped, element, fill, grouped, input, shape, themed } from "./dom.js";
import { paintPanel } from "./marks.js";
import { keyOf, namesOf, oddsOf, pinnedRows, rangeShares, scaleOf, shareOf, state, valueOf, wholeSize } from "./state.js";

/** @typedef {import("./marks.js").Panel} Panel */
/** @typedef {import("./state.js").Row} Row */

/** More lines than this are a solid block. */
const MOST_LINES = 600, OTHER_LINES = 200;

/** The layers hold what follows the picks: one under the axes, and one over them. */
export const chart = { panels: /** @type {Panel[]} */ ([]), layers: /** @type {Element[]} */ ([]) };

export const hasManyKeys = () => state.key === null && state.scene.keys.length > 1;

/** @type {(width: number, height: number) => Panel[]} */
const layOut = (width, height) => {
  const flat = input("view").value === "scatter", { keys } = state.scene;
  const axes = flat ? ["x", "y"].map((id) => namesOf(state.scene.axes).indexOf(input(id).value)) : state.scene.axes.map((_, axis) => axis);
  const fitting = Math.max(1, Math.min(flat ? 3 : 2, Math.floor(width / (flat ? 260 : 110 + 85 * axes.length))));
  const isSplit = hasManyKeys() && input("multiples").checked, count = isSplit ? Math.min(keys.length, 2 * fitting) : 1;
  const columns = count <= Math.min(fitting, 2) ? count : Math.ceil(count / 2), above = flat ? 22 : 8;
  const wide = width / columns, tall = (height - above - (flat ? 20 : 0)) / Math.ceil(count / columns);
  const scales = axes.map(scaleOf);
  const margin = 14 + 6.6 * Math.max(flat ? 3 : 6, ...scales[Number(flat)].ticks.map(([, label]) => Math.min(12, label.length)));
  return Array.from({ length: count }, (_, index) => {
    const x = wide * (index % columns), y = above + tall * Math.floor(index / columns);
    const left = x + margin, right = x + wide - 12, top = y + (isSplit ? 22 : 4), bottom = y + tall - (flat ? 24 : 42);
    const across = (/** @type {number} */ place) => left + (right - left - (count > 1 ? 85 : 120)) * (axes.length > 1 ? place / (axes.length - 1) : 0.5);
    const up = (/** @type {Row} */ row, /** @type {number} */ place) => bottom - (bottom - top) * shareOf(scales[place], row.at[axes[place]]);
    const path = (/** @type {Row} */ row) =>
      flat ? [left + (right - left) * shareOf(scales[0], row.at[axes[0]]), up(row, 1)] : axes.flatMap((_, place) => [across(place), up(row, place)]);
    /** @type {(rows: Row[], passes: boolean) => Row[]} */
    const own = (rows, passes) => rows.filter((row) => (!isSplit || row.key === index) && state.passing.has(row) === passes).sort((a, b) => a.spare - b.spare);
    const thinned = (/** @type {Row[]} */ rows, /** @type {number} */ most) => (flat ? rows : rows.slice(0, most));
    const result = own(state.result, true);
    return {
      key: isSplit ? index : null, left, top, right, bottom, flat, axes, scales, across, path, passing: result.length,
      result: thinned(result, MOST_LINES),
      dimmed: thinned(own(state.result, false), OTHER_LINES),
      others: input("others").checked ? thinned(own(state.others, true), OTHER_LINES) : [],
    };
  });
};

/** @returns {void} */
function drawLegend() {
  /** @type {(background: string, className?: string) => HTMLElement} */
  const swatch = (background, className) => {
    const node = element("i", "", className);
    node.style.background = background;
    return node;
  };
  const { panels } = chart;
  /** @type {(Node | string)[][]} */
  const entries = palette().legend.map((entry) => [entry.before || "", swatch(entry.swatch, entry.before ? "ramp" : ""), entry.after]);
  if (state.picks.size && (panels[0].key !== null || !hasManyKeys())) entries.push([swatch(themed("pick")), "picks"]);
  if (members().group) entries.push([swatch("none", "ring"), "the chosen group"]);
  if (panels.some((panel) => panel.others.length)) entries.push([swatch(themed("other")), state.scene.whatIf ? "the other rows" : "sample of the other rows"]);
  fill("legend", entries.map((entry) => element("span", entry)));

  const drawn = panels.reduce((sum, panel) => sum + panel.result.length, 0), passing = panels.reduce((sum, panel) => sum + panel.passing, 0);
  byId("chart-note").textContent = [
    panels[0].key !== null && panels.length < state.scene.totalKeys && `The ${panels.length} largest of ${grouped(state.scene.totalKeys)} keys.`,
    state.result.length < wholeSize() && `Thinned to ${grouped(state.result.length)} of ${grouped(wholeSize())} rows, keeping the shape and the extremes. The table and the picks are of these rows.`,
    drawn < passing && `Lines are drawn for ${grouped(drawn)} of ${grouped(passing)}.`,
    state.result.length ? (panels[0].flat ? "Drag a box to narrow the rows." : "Drag along an axis to narrow the rows.") : "There is no row to show.",
  ].filter(Boolean).join(" ");
}

/** @returns {void} */
export function drawChart() {
  const { clientWidth: width, clientHeight: height } = byId("chart");
  const canvas = Object.assign(/** @type {HTMLCanvasElement} */ (byId("marks")), { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d")), colourOf = palette().of;
  context.scale(devicePixelRatio, devicePixelRatio);
  byId("axes").replaceChildren();
  const under = shape(byId("axes"), "g", {});
  chart.panels = layOut(width, height);
  for (const panel of chart.panels) {
    paintPanel(context, panel, colourOf);
    drawAxes(panel);
    const { left, top, right, bottom } = panel, shares = panel.axes.map(rangeShares);
    const brush = (/** @type {number} */ x, /** @type {number} */ wide, /** @type {number[]} */ [from, to]) =>
      shape(byId("axes"), "rect", { x, width: wide, y: bottom - (bottom - top) * to, height: (bottom - top) * (to - from), class: "brush" });
    const ranged = panel.axes.flatMap((axis, place) => (state.ranges[axis] ? [place] : []));
    if (!panel.flat) ranged.forEach((place) => brush(panel.across(place) - 7, 14, shares[place]));
    else if (ranged.length) brush(left + (right - left) * shares[0][0], (right - left) * (shares[0][1] - shares[0][0]), shares[1]);
  }
  if (chart.panels[0].flat) drawTitles(chart.panels[0], width, height);
  chart.layers = [under, shape(byId("axes"), "g", {})];
}

/** @returns {void} */
export function drawPicks() {
  const { layers, panels } = chart;
  layers.forEach((layer) => layer.replaceChildren());
  for (const panel of panels) {
    // A pick is drawn even where its line has been thinned away.
    const isOwn = (/** @type {Row} */ row) => state.passing.has(row) && (panel.key === null ? !hasManyKeys() : row.key === panel.key);
    drawLabels(panel, layers, [...state.picks.keys()].filter(isOwn));
  }
  drawLegend();
}

/** The rows of the chosen group. */
export const members = () => {
  const groups = state.scene.groups.filter(({ key }) => state.key === null || key === state.key);
  const group = groups.find(({ name }) => name === state.group) || groups[0];
  return { group, rows: group ? state.result.filter((row) => group.members.includes(row.n) && keyOf(row) === group.key) : [] };
};

/** @returns {void} */
export function drawHighlights() {
  const svg = byId("highlights"), tip = byId("tip"), { pointed } = state;
  const panelOf = (/** @type {Row} */ row) => chart.panels.find(({ key }) => key === null || key === row.key);
  /** @type {(row: Row | null, kind: string, radius: number) => void} */
  const mark = (row, kind, radius) => {
    const panel = row && panelOf(row), path = row && panel ? panel.path(row) : [];
    if (path.length === 2) shape(svg, "circle", { cx: path[0], cy: path[1], r: radius + (row && state.picks.has(row) ? 3 : 0), class: kind });
    else if (path.length) ["halo", kind].forEach((name) => shape(svg, "path", { d: `M${path}`, class: name }));
  };
  svg.replaceChildren();
  members().rows.forEach((row) => mark(row, "member", 7));
  pinnedRows().forEach((row) => (state.key === null || keyOf(row) === state.key) && mark(row, "pinned", 7));
  state.winners.forEach((row) => mark(row, "winner", 7));
  mark(state.chosen, "chosen", 7);
  mark(pointed, "pointed", 8);

  const panel = pointed && panelOf(pointed);
  tip.hidden = !panel;
  if (!pointed || !panel) return;
  const pairs = state.scene.axes.map(({ name }, axis) => [clipped(name, 24), valueOf(pointed, axis)]).concat(oddsOf(pointed));
  const values = pairs.map(([name, text]) => element("div", [element("small", name), element("span", text)], "pair"));
  const notes = [hasManyKeys() && keyOf(pointed), !pointed.layer && "click to see what beats it"].filter(Boolean).join(" · ");
  tip.replaceChildren(element("b", clipped(pointed.name, 80)), ...values, element("small", notes));
  const [x, y] = panel.path(pointed).slice(-2), { clientWidth: width, clientHeight: height } = byId("chart");
  tip.style.left = `${Math.max(0, x + 14 + tip.offsetWidth > width + (panel.flat ? 0 : 200) ? x - 14 - tip.offsetWidth : x + 14)}px`;
  tip.style.top = `${Math.max(0, Math.min(y + 12, height - tip.offsetHeight))}px`;
}
