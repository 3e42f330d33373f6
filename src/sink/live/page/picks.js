// The rows that `--pick` gives, their ranking by the weights, and the rows that beat a row.

/** @typedef {{costs: (number | null)[]}} Costed */

/** Squared distances this close, relatively, are equal. */
const TIE = 1e-12;

/**
 * Each preference from 0, the best of the rows, to its weight. The result has one row after another.
 * @type {(rows: Costed[], weights: number[]) => Float64Array}
 */
export const scaledCosts = (rows, weights) => {
  const scaled = new Float64Array(rows.length * weights.length);
  weights.forEach((weight, axis) => {
    let low = Infinity, high = -Infinity;
    for (const { costs } of rows) {
      const cost = costs[axis];
      if (cost === null || Math.abs(cost) === Number.MAX_VALUE) continue;
      low = Math.min(low, cost);
      high = Math.max(high, cost);
    }
    rows.forEach(({ costs }, index) => {
      const cost = costs[axis];
      // Halved, so that the difference of two huge values is finite.
      const share = cost === null || cost === Number.MAX_VALUE ? 1 : cost > low && high > low ? (cost / 2 - low / 2) / (high / 2 - low / 2) : 0;
      scaled[index * weights.length + axis] = share * weight;
    });
  });
  return scaled;
};

/**
 * The row nearest to the ideal, and then each time the one farthest from its nearest pick.
 * @template {Costed} R
 * @param {R[]} rows in input order
 * @param {number[]} weights
 * @param {number} count
 * @returns {R[]}
 */
export function pickFrom(rows, weights, count) {
  const scaled = scaledCosts(rows, weights), width = weights.length;
  const distance = (/** @type {number} */ index, /** @type {Float64Array} */ from) => {
    let sum = 0;
    for (let axis = 0; axis < width; axis++) sum += (scaled[index * width + axis] - from[axis]) ** 2;
    return sum;
  };
  const origin = new Float64Array(width), nearest = new Float64Array(rows.length).fill(Infinity), picks = [];
  let merits = nearest.map((_, index) => -distance(index, origin));
  while (picks.length < Math.min(count, rows.length)) {
    const best = merits.reduce((most, merit) => Math.max(most, merit));
    const pick = merits.findIndex((merit) => merit >= best - TIE * Math.abs(best));
    const place = scaled.subarray(pick * width, (pick + 1) * width);
    nearest.forEach((least, index) => (nearest[index] = index === pick ? -Infinity : Math.min(least, distance(index, place))));
    picks.push(rows[pick]);
    merits = nearest;
  }
  return picks;
}

/**
 * The rows from the nearest to the ideal to the farthest, as `--sort 'compromise()'` orders them.
 * @template {Costed} R
 * @param {R[]} rows in input order
 * @param {number[]} weights
 * @returns {R[]}
 */
export function rankByWeights(rows, weights) {
  const scaled = scaledCosts(rows, weights), width = weights.length;
  const ranked = rows.map((row, index) => ({ row, index, far: scaled.subarray(index * width, (index + 1) * width).reduce((sum, cost) => sum + cost ** 2, 0) }));
  let least = -Infinity;
  for (const entry of ranked.sort((a, b) => a.far - b.far)) entry.far = least = entry.far > least * (1 + TIE) ? entry.far : least;
  return ranked.sort((a, b) => a.far - b.far || a.index - b.index).map(({ row }) => row);
}

/**
 * The preferences in which `winner` is better, if it beats `loser`; else none.
 * @type {(winner: Costed, loser: Costed, dimensions: number[][]) => number[]}
 */
export const leads = (winner, loser, dimensions) => {
  const deciding = dimensions.flatMap((axes) => axes.filter((axis) => winner.costs[axis] !== loser.costs[axis]).slice(0, 1));
  const cost = (/** @type {number | null} */ value) => (value === null ? Infinity : value);
  return deciding.every((axis) => cost(winner.costs[axis]) < cost(loser.costs[axis])) ? deciding : [];
};
