//! The margins by which the filter of `--within` lets rows lose.
//!
//! With a margin of 10% in each preference, the row (100, 50) stops only the rows beyond (111.2, 55.6). Such a row
//! would still lose if it were 10% better.

/// By how much a row may be behind in one dimension: by `amount`, plus `share` of the size of its own cost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Margin {
    pub amount: f64,
    pub share: f64,
}

impl Margin {
    /// Moves a pivot's rough `cost` back by the margin. Every step rounds up, so no row is stopped wrongly.
    pub fn widen(self, cost: f32) -> f32 {
        if self.share >= 1.0 {
            return f32::INFINITY;
        }
        let above = f64::from(cost.next_up());
        let moved = above + self.amount;
        let factor = if moved >= 0.0 { 1.0 - self.share } else { 1.0 + self.share };
        let mut margin = moved / factor - above;
        // The rough cost of a time lacks its fraction of a second.
        if cost.fract() == 0.0 && margin > 0.0 {
            margin = margin.ceil() + self.share / (1.0 - self.share);
        }
        ((above + margin) as f32).next_up()
    }
}
