// With --queries: finds a query by its name. The page's address says which one is shown.

import { byId, clipped, grouped, input, offer } from "./dom.js";

/** @typedef {{total: number, found: number, queries: {name: string, stopped: boolean}[]}} Found */

/** The list is asked for again after so many milliseconds, as the file may have changed. */
const LIST_AGE = 2000;
const listing = { asked: 0, at: -Infinity, shown: "" };

export const wantedQuery = () => new URLSearchParams(location.search).get("query");

/** @returns {Promise<void>} */
async function searchQueries() {
  const number = ++listing.asked;
  listing.at = performance.now();
  const answer = await fetch(`queries?${new URLSearchParams({ search: input("query-search").value })}`).catch(() => null);
  /** @type {Found | null} */
  const found = answer && answer.ok ? await answer.json() : null;
  if (!found || number !== listing.asked) return;
  offer("query", found.queries.map(({ name, stopped }) => [name, `${clipped(name, 60)}${stopped ? " (stopped)" : ""}`]), listing.shown);
  const more = found.found > found.queries.length ? `; the first ${grouped(found.queries.length)} are listed` : "";
  byId("queries-note").textContent = `${grouped(found.found)} of ${grouped(found.total)}${more}`;
}

/**
 * Follows the job's word of its queries, and of the one that is shown, if it is there.
 * @type {(progress: {queries?: number | null, query?: string | null}) => void}
 */
export const drawQueries = ({ queries, query }) => {
  const isAbsent = typeof queries === "number" && !query;
  byId("queries-section").hidden = typeof queries !== "number";
  byId("main").classList.toggle("without-query", isAbsent);
  if (typeof queries !== "number") return;
  if (isAbsent) {
    byId("main").hidden = false;
    byId("title").textContent = wantedQuery() === null ? "there are no queries" : `there is no query ${wantedQuery()}`;
  }
  const isNew = listing.shown !== (query || "");
  listing.shown = query || "";
  if (isNew || performance.now() - listing.at > LIST_AGE) searchQueries();
};

/** @type {(turn: () => void) => void} */
export const listenToQueries = (turn) => {
  const show = (/** @type {string} */ name) => {
    history.replaceState(null, "", `?${new URLSearchParams({ query: name })}`);
    turn();
  };
  byId("query-search").oninput = searchQueries;
  byId("query-search").onkeydown = async (event) => {
    if (event.key !== "Enter") return;
    await searchQueries();
    const first = byId("query").querySelector("option");
    if (first) show(first.value);
  };
  byId("query").onchange = () => show(input("query").value);
};
