// Draws the front as a scatter plot or in parallel coordinates.

/**
 * @typedef {{name: string, better: "lower" | "higher" | {near: [number, number]}, classes: string[] | null, time: boolean}} Axis
 * @typedef {{id: string, key: string, layer: number, at: (number | null)[]}} Point
 * @typedef {{axes: Axis[], pareto: boolean, points: Point[], sample: Point[]}} Chart
 * @typedef {{share: (value: number | null) => number, ticks: [number, string][], note: string}} Scale
 * @typedef {{view: string, x: number, y: number, key: string | null, chosen: number, choose: (index: number) => void}} Choices
 */

const LEFT = 80, RIGHT = 730, TOP = 34, BOTTOM = 390;
const COLOURS = 7;

/**
 * @param {Element} parent
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {string} [text]
 * @returns {SVGElement}
 */
function add(parent, tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, String(value)));
  node.textContent = text;
  parent.append(node);
  return node;
}

/**
 * @param {Axis} axis
 * @param {number[]} values
 * @returns {Scale}
 */
function scaleOf(axis, values) {
  values.sort((a, b) => a - b);
  let low = values.length ? values[0] : 0, high = values.length ? values[values.length - 1] : 1;
  const logarithmic = !axis.classes && low >= 0 && high >= 1000 && high > 50 * (values[values.length >> 1] + 1);
  const format = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 6 });
  /** @type {[number, string][]} */
  let ticks = [];
  if (axis.classes) {
    [low, high] = [-0.25, axis.classes.length - 0.75];
    ticks = axis.classes.map((name, index) => [index, name.slice(0, 16)]);
  } else if (logarithmic) {
    for (let tick = 10; tick <= high; tick *= 10) if (tick >= low) ticks.push([tick, format.format(tick)]);
  } else {
    if (low === high) [low, high] = [low - 1, high + 1];
    const rough = (high - low) / (axis.time ? 3 : 6), magnitude = 10 ** Math.floor(Math.log10(rough));
    const step = magnitude * ([1, 2, 5].find((factor) => factor * magnitude >= rough) || 10);
    for (let tick = Math.ceil(low / step) * step; tick <= high && ticks.length < 12; tick += step) {
      const exact = Math.round(tick / step) * step + 0;
      ticks.push([exact, axis.time ? new Date(exact * 1000).toISOString().slice(0, 19) : format.format(exact)]);
    }
  }
  const warp = logarithmic ? Math.log1p : Number;
  const missing = axis.better === "higher" ? 0 : 1;
  return {
    share: (value) => (value === null ? missing : 0.04 + (0.92 * (warp(value) - warp(low))) / (warp(high) - warp(low))),
    ticks,
    note: logarithmic ? ", log scale" : "",
  };
}

/**
 * @param {Axis} axis
 * @param {Scale} scale
 * @param {string} arrows towards lower values, then towards higher ones
 * @returns {string}
 */
function caption(axis, scale, arrows) {
  if (typeof axis.better === "string") return `better ${arrows[axis.better === "lower" ? 0 : 1]}${scale.note}`;
  const [low, high] = axis.better.near.map((end) => Number(end.toPrecision(7)));
  return low === high ? `best at ${low}` : `best ${low} to ${high}`;
}

/**
 * The edge of the region that some points dominate.
 * @param {[number, number][]} places
 * @param {Axis} across
 * @param {Axis} up
 * @returns {string}
 */
function staircase(places, across, up) {
  const xSign = across.better === "lower" ? 1 : -1, ySign = up.better === "lower" ? -1 : 1;
  places.sort((a, b) => xSign * (a[0] - b[0]));
  let best = ySign < 0 ? TOP : BOTTOM, path = `M${places[0][0]} ${best}`;
  for (const [x, y] of places) {
    if (ySign * y < ySign * best) [path, best] = [`${path}H${x}V${y}`, y];
  }
  return `${path}H${xSign > 0 ? RIGHT : LEFT}`;
}

/**
 * @param {Element} svg
 * @param {Chart} chart
 * @param {Choices} choices
 * @returns {void}
 */
export function drawChart(svg, chart, choices) {
  svg.textContent = "";
  const isShown = (/** @type {Point} */ point) => choices.key === null || point.key === choices.key;
  const winners = chart.points.filter(isShown), losers = chart.sample.filter(isShown);
  const scales = chart.axes.map((axis, index) =>
    scaleOf(axis, winners.concat(losers).flatMap((point) => (point.at[index] === null ? [] : [Number(point.at[index])]))));
  const keys = [...new Set(chart.points.map((point) => point.key))].sort();
  const byLayer = keys.length < 2 || chart.points.some((point) => point.layer > 1);
  const colour = (/** @type {Point} */ point) => `colour${(byLayer ? point.layer - 1 : keys.indexOf(point.key)) % COLOURS}`;
  const height = (/** @type {number} */ axis, /** @type {number | null} */ value) => BOTTOM - (BOTTOM - TOP) * scales[axis].share(value);

  /** @type {(point: Point, classes: string) => SVGElement} */
  let mark;
  if (choices.view === "scatter") {
    const { x, y } = choices;
    const across = (/** @type {number | null} */ value) => LEFT + (RIGHT - LEFT) * scales[x].share(value);
    for (const [tick, label] of scales[x].ticks) {
      add(svg, "line", { x1: across(tick), x2: across(tick), y1: TOP, y2: BOTTOM });
      add(svg, "text", { x: across(tick), y: BOTTOM + 16, "text-anchor": "middle" }, label);
    }
    for (const [tick, label] of scales[y].ticks) {
      add(svg, "line", { x1: LEFT, x2: RIGHT, y1: height(y, tick), y2: height(y, tick) });
      add(svg, "text", { x: LEFT - 6, y: height(y, tick) + 4, "text-anchor": "end" }, label);
    }
    add(svg, "text", { x: (LEFT + RIGHT) / 2, y: BOTTOM + 40, "text-anchor": "middle", class: "name" }, `${chart.axes[x].name} (${caption(chart.axes[x], scales[x], "←→")})`);
    add(svg, "text", { x: 4, y: TOP - 12, class: "name" }, `${chart.axes[y].name} (${caption(chart.axes[y], scales[y], "↓↑")})`);
    const isFlat = chart.pareto && chart.axes.length === 2 && x !== y && chart.axes.every((axis) => typeof axis.better === "string");
    const fronts = [...new Set(winners.map((point) => `${point.layer} ${point.key}`))].slice(0, isFlat ? COLOURS : 0);
    for (const front of fronts.map((name) => winners.filter((point) => `${point.layer} ${point.key}` === name))) {
      const path = staircase(front.map((point) => [across(point.at[x]), height(y, point.at[y])]), chart.axes[x], chart.axes[y]);
      add(svg, "path", { d: path, class: colour(front[0]) });
    }
    mark = (point, classes) => add(svg, "circle", { cx: across(point.at[x]), cy: height(y, point.at[y]), r: point.layer ? 4.5 : 2, class: classes });
  } else {
    const count = chart.axes.length;
    const across = (/** @type {number} */ axis) => LEFT + 20 + (RIGHT - LEFT - 60) * (count === 1 ? 0.5 : axis / (count - 1));
    chart.axes.forEach((axis, index) => {
      add(svg, "line", { x1: across(index), x2: across(index), y1: TOP, y2: BOTTOM, class: "axis" });
      add(svg, "text", { x: across(index), y: BOTTOM + 20, "text-anchor": "middle", class: "name" }, axis.name);
      add(svg, "text", { x: across(index), y: BOTTOM + 36, "text-anchor": "middle" }, caption(axis, scales[index], "↓↑"));
      scales[index].ticks.forEach(([tick, label]) => add(svg, "text", { x: across(index) - 6, y: height(index, tick) + 4, "text-anchor": "end" }, label));
    });
    losers.splice(400);
    mark = (point, classes) => {
      const corners = point.at.map((value, axis) => `${across(axis)} ${height(axis, value)}`);
      return add(svg, "path", { d: `M${corners.join("L")}${count === 1 ? "h40" : ""}`, class: classes });
    };
  }

  losers.forEach((point) => mark(point, "loser"));
  chart.points.forEach((point, index) => {
    if (!isShown(point)) return;
    const node = mark(point, `winner ${colour(point)}${index === choices.chosen ? " chosen" : ""}`);
    add(node, "title", {}, point.key ? `${point.id} (${point.key})` : point.id);
    node.addEventListener("pointerdown", () => choices.choose(index));
  });
  // Labels go on top of the lines.
  svg.querySelectorAll("text").forEach((label) => svg.append(label));
}
