// Keeps the reader's choices in the page's address, after the `#`, so that a reload or a link shows the same view.
// Preferences are named, not numbered, so the same text also carries the choices over when the preferences change.

import { input } from "./dom.js";
import { MOST_PINS, namesOf, state, usualMenus, usualWeight } from "./state.js";
import { candidates, wayOf } from "./whatif.js";

/** Browsers refuse to change the address too often, so it is written at most once in this many milliseconds. */
const ADDRESS_PAUSE = 350;
const writing = { isPaused: false, isDue: false };

/** The switches of the page, by id, with their usual positions. */
const SWITCHES = { rank: false, others: true, multiples: true, "list-others": false };

export const viewInAddress = () => new URLSearchParams(location.hash.slice(1));

/**
 * Every choice that differs from how the page starts.
 * @returns {URLSearchParams}
 */
export function currentView() {
  const view = new URLSearchParams();
  for (const one of candidates()) if (wayOf(one) !== one.usual) view.set(`prefer.${one.name}`, wayOf(one));
  namesOf(state.scene.axes).forEach((name, axis) => {
    const range = state.ranges[axis];
    if (range) view.set(`range.${name}`, range.map((end) => (Number.isFinite(end) ? String(end) : "")).join("_"));
    if (state.weights[axis] !== usualWeight(axis)) view.set(`weight.${name}`, String(state.weights[axis]));
    if (state.chosenLogs.has(name)) view.set(`log.${name}`, state.chosenLogs.get(name) ? "on" : "off");
  });
  for (const [id, usual] of Object.entries(usualMenus())) if (input(id).value !== usual) view.set(id, input(id).value);
  for (const [id, usual] of Object.entries(SWITCHES)) if (input(id).checked !== usual) view.set(id, usual ? "off" : "on");
  if (state.key !== null) view.set("key", state.key);
  state.pins.forEach((pin) => view.append("pin", pin));
  return view;
}

/**
 * Takes the ways of the preferences from a view. They decide the scene, so this comes before `applyView`.
 * @type {(view: URLSearchParams) => void}
 */
export const applyWays = (view) => {
  state.ways.clear();
  for (const { name, ways } of candidates()) ways.forEach((way) => way === view.get(`prefer.${name}`) && state.ways.set(name, way));
  if (candidates().every((one) => wayOf(one) === "off")) state.ways.clear();
};

/**
 * Sets every other choice as a view says. What the view lacks, or what makes no sense, gets its usual value.
 * @type {(view: URLSearchParams) => void}
 */
export const applyView = (view) => {
  const names = namesOf(state.scene.axes);
  /** @type {(text: string | null | undefined, usual: number) => number} */
  const number = (text, usual) => (text && Number.isFinite(Number(text)) ? Number(text) : usual);
  state.ranges = names.map((name) => {
    const [least, greatest] = (view.get(`range.${name}`) || "").split("_"), range = [number(least, -Infinity), number(greatest, Infinity)];
    return range.some(Number.isFinite) ? range : null;
  });
  state.weights = names.map((name, axis) => Math.max(0, number(view.get(`weight.${name}`), usualWeight(axis))));
  state.chosenLogs = new Map(names.filter((name) => view.has(`log.${name}`)).map((name) => [name, view.get(`log.${name}`) === "on"]));
  Object.assign(state, { logs: [], key: state.scene.by === null ? null : view.get("key"), pins: [...new Set(view.getAll("pin"))].slice(0, MOST_PINS) });
  for (const [id, usual] of Object.entries(usualMenus())) {
    input(id).value = view.get(id) || usual;
    if (!input(id).value) input(id).value = usual;
  }
  for (const [id, usual] of Object.entries(SWITCHES)) input(id).checked = view.has(id) ? view.get(id) === "on" : usual;
};

/** @returns {void} */
export function writeAddress() {
  const text = String(currentView());
  writing.isDue = text !== String(viewInAddress());
  if (writing.isPaused || !writing.isDue) return;
  history.replaceState(null, "", `${location.href.split("#")[0]}${text && `#${text}`}`);
  Object.assign(writing, { isPaused: true, isDue: false });
  setTimeout(() => {
    writing.isPaused = false;
    if (writing.isDue) writeAddress();
  }, ADDRESS_PAUSE);
}
