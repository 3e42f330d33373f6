// What the job has sent, what the reader has chosen, and the rows that follow from both.

import { clipped, input } from "./dom.js";
import { pickFrom } from "./picks.js";

/**
 * @typedef {{name: string, operand: number, better: "lower" | "higher" | {near: number[]}, classes: string[] | null,
 *   stepped: boolean, bounded: boolean, time: boolean, log: boolean}} Axis
 * @typedef {{low: number, high: number, knee: number | null, ticks: [number, string][], missing: number}} Scale
 * @typedef {[Scale, Scale | null][][]} Frame
 * @typedef {{id: string, name: string, n: string, key: number | null, layer: number, spare: number, at: (number | null)[],
 *   costs: (number | null)[], values: string[], cells: string[], probability?: number, chance?: number, words?: string}} Row
 * @typedef {{name: string, members: string[], key: string, score: number | null, chance: number | null, aggregate: string[]}} Group
 * @typedef {{title: string, curve?: string | null, by: string | null, goal: string, fields: string[], columns: string[], axes: Axis[], dimensions: number[][],
 *   total: number, totalKeys: number, keys: {name: string, rows: number}[], frame: Frame, keyFrames: Frame[], pick: number | null,
 *   weights: number[], groups: Group[], counts: [string, string][], changes: {at: string, key: string, kind: string, text: string}[],
 *   rows: Row[]}} Scene
 * @typedef {"rows" | "picks" | "marks" | "chosen" | "pointed" | "table"} Stage
 */

export const state = {
  scene: /** @type {Scene} */ ({}),
  /** The name of the key on show, or null for all. */
  key: /** @type {string | null} */ (null),
  logs: /** @type {boolean[]} */ ([]),
  weights: /** @type {number[]} */ ([]),
  /** For each axis, the values that are let through. */
  ranges: /** @type {(number[] | null)[]} */ ([]),
  chosen: /** @type {Row | null} */ (null),
  pointed: /** @type {Row | null} */ (null),
  /** The name of the chosen group. */
  group: "",
  /** The key's position, or -1. */
  keyIndex: -1,
  /** The rows of the key, in the result and outside it, and those of both that pass the ranges and the filter. */
  result: /** @type {Row[]} */ ([]),
  others: /** @type {Row[]} */ ([]),
  passing: /** @type {Set<Row>} */ (new Set()),
  picks: /** @type {Map<Row, number>} */ (new Map()),
  /** The nearest rows that beat the chosen one. */
  winners: /** @type {Row[]} */ ([]),
  /** Draws again what depends on a stage. */
  update: /** @type {(stage: Stage) => void} */ (() => undefined),
};

export const keyOf = (/** @type {Row} */ row) => (row.key === null ? "" : state.scene.keys[row.key].name);
export const isPareto = () => state.scene.dimensions.every((axes) => axes.length === 1);
export const canPick = () => isPareto() && ["skyline", "layers"].includes(state.scene.goal);
export const isFiltered = () => state.ranges.some(Boolean) || input("filter").value.trim() !== "";

/** The size of the whole result of the key on show. */
export const wholeSize = () => (state.key === null ? state.scene.total : state.keyIndex < 0 ? 0 : state.scene.keys[state.keyIndex].rows);

/** A cell for the eye: without a long tail of decimals. */
export const brief = (/** @type {string} */ text) => {
  if (!/^-?\d+\.\d{7,}(e[-+]?\d+)?$/.test(text)) return text;
  return String(Math.abs(Number(text)) < 1e4 ? Number(Number(text).toPrecision(6)) : Number(Number(text).toFixed(2)));
};

/** For an uncertain row, its chance if it is in the result, and its own probability. */
export const oddsOf = (/** @type {Row} */ { chance, probability }) =>
  Object.entries({ chance, "own probability": probability }).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(Number(value.toPrecision(4)))]]));

export const thousands = (/** @type {string} */ text) => text.replace(/^-?\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));

/** @type {(row: Row, axis: number) => string} */
export const valueOf = (row, axis) => {
  const { operand, time } = state.scene.axes[axis], text = row.values[operand] || "", at = row.at[axis];
  const isEpoch = time && at !== null && Number(text) >= 8e8 && at < 4e9 && at >= 8e8;
  return isEpoch ? new Date(at * 1000).toISOString().replace(".000", "") : (Number(text) === at && state.scene.frame[1][axis][0].high >= 1e4 ? thousands(brief(text)) : brief(text)) || "–";
};

/**
 * The least and the greatest value of some rows, unless none has one.
 * @type {(rows: Row[], axis: number) => string[]}
 */
export const endsOf = (rows, axis) => {
  const known = rows.filter((row) => row.at[axis] !== null), { classes } = state.scene.axes[axis];
  const end = (/** @type {number} */ sign) => known.reduce((a, b) => (sign * (Number(b.at[axis]) - Number(a.at[axis])) < 0 ? b : a));
  return known.length ? [1, -1].map((sign) => clipped(classes ? classes[Number(end(sign).at[axis])] : valueOf(end(sign), axis), 30)) : [];
};

/** @type {(axis: number) => Scale} */
export const scaleOf = (axis) => {
  const frame = state.scene.keyFrames[state.keyIndex] || state.scene.frame;
  const [linear, logarithmic] = frame[Number(input("others").checked)][axis];
  return (state.logs[axis] && logarithmic) || linear;
};

/** @type {(scale: Scale, value: number | null) => number} */
export const shareOf = ({ low, high, knee, missing }, value) => (value === null ? missing : ((knee ? Math.asinh(value / knee) : value) - low) / (high - low));

/**
 * Lets through what lies between two shares of an axis. Its very ends stay open.
 * @type {(axis: number, shares: number[]) => void}
 */
export const setRange = (axis, shares) => {
  const { low, high, knee } = scaleOf(axis), from = Math.min(...shares), to = Math.max(...shares);
  const value = (/** @type {number} */ share) => (knee ? knee * Math.sinh(low + share * (high - low)) : low + share * (high - low));
  state.ranges[axis] = from <= 0 && to >= 1 ? null : [from <= 0 ? -Infinity : value(from), to >= 1 ? Infinity : value(to)];
};

/** The shares of an axis at which its range ends. */
export const rangeShares = (/** @type {number} */ axis) =>
  (state.ranges[axis] || [-Infinity, Infinity]).map((end) => Math.min(1, Math.max(0, shareOf(scaleOf(axis), end))));

/** @type {(row: Row, axis: number) => boolean} */
export const isInRange = (row, axis) => {
  const range = state.ranges[axis], at = row.at[axis];
  if (!range) return true;
  const value = at !== null ? at : state.scene.axes[axis].better === "higher" ? -Infinity : Infinity;
  return value >= range[0] && value <= range[1];
};

/** @type {(row: Row | null) => void} */
export const choose = (row) => {
  state.chosen = row;
  state.update("chosen");
};

/** @type {(row: Row | null) => void} */
export const pointAt = (row) => {
  if (row === state.pointed) return;
  state.pointed = row;
  state.update("pointed");
};

/** @type {(name: string | null) => void} */
export const showKey = (name) => {
  Object.assign(state, { key: name, chosen: null, pointed: null });
  state.update("rows");
};

/** @returns {void} */
export function selectRows() {
  state.keyIndex = state.scene.keys.findIndex(({ name }) => name === state.key);
  const rows = state.scene.rows.filter((row) => state.key === null || row.key === state.keyIndex);
  state.result = rows.filter((row) => row.layer);
  state.others = rows.filter((row) => !row.layer);
}

/** @returns {void} */
export function filterRows() {
  const words = input("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const text = (/** @type {Row} */ row) => row.words || (row.words = [row.id, row.name, keyOf(row), ...row.values, ...row.cells].join("\n").toLowerCase());
  const passes = (/** @type {Row} */ row) => state.ranges.every((_, axis) => isInRange(row, axis)) && words.every((word) => text(row).includes(word));
  state.passing = new Set(state.result.concat(state.others).filter(passes));
}

/** @returns {void} */
export function pickRows() {
  /** @type {Map<number | null, Row[]>} */
  const fronts = new Map();
  for (const row of canPick() ? state.result : []) {
    const front = fronts.get(row.key) || [];
    if (row.layer === 1) front.push(row);
    fronts.set(row.key, front);
  }
  state.picks = new Map();
  for (const front of fronts.values()) {
    pickFrom(front, state.weights, Number(input("pick").value)).forEach((row, index) => state.picks.set(row, index + 1));
  }
}
