//! Gives each row of a block its number and the span in which it is live.

use super::messages::Placement;
use crate::model::{Clock, Counts, Lateness, Newest, PARTITION_SHIFT, RowStatus, Tick};
use crate::source::batch::Batch;

/// The numbers and lives of one block's rows.
pub struct Timeline {
    clock: Clock,
    partition: u64,
    rows_before: u64,
    /// When each row joins and expires. Empty where that follows from its number.
    lives: Vec<(Tick, Tick)>,
}

impl Timeline {
    /// Follows the watermark through the block, and counts the late rows in `counts`.
    pub fn new(
        batch: &Batch,
        placement: &Placement,
        clock: Clock,
        counts: &mut Counts,
    ) -> Timeline {
        let mut timeline = Timeline {
            clock,
            partition: placement.partition as u64,
            rows_before: placement.rows_before,
            lives: Vec::new(),
        };
        if !clock.timed {
            return timeline;
        }
        // The newest time, and the row that has it if that is in this block.
        let mut newest = (placement.newest_before.as_ref().map(|newest| newest.time), None);
        let mut watermark = clock.watermark(newest.0).max(placement.floor);
        let mut worst = None;
        timeline.lives.reserve(batch.len());
        for (row, (&time, &status)) in batch.times.iter().zip(&batch.statuses).enumerate() {
            let Some(time) = time else {
                timeline.lives.push((watermark, watermark));
                continue;
            };
            let expires = clock.expiry(time);
            timeline.lives.push((time.max(watermark), expires));
            if time < watermark && status != RowStatus::Bad {
                counts.late += 1;
                counts.expired_on_arrival += u64::from(expires <= watermark);
                let lag = newest.0.unwrap_or(watermark).max(watermark) - time;
                if worst.is_none_or(|(most, _)| lag > most) {
                    worst = Some((lag, newest));
                }
            }
            if Some(time) > newest.0 {
                newest = (Some(time), Some(row));
                watermark = watermark.max(clock.watermark(newest.0));
            }
        }
        counts.latest = worst.and_then(|(lag, newest)| {
            let newest = match newest {
                (time, _) if clock.watermark(time) < placement.floor => Newest {
                    time: placement.floor,
                    place: "another partition, while this one was left out by --idle-timeout"
                        .to_owned(),
                },
                (Some(time), Some(row)) => Newest { time, place: batch.place(row) },
                _ => placement.newest_before.clone()?,
            };
            Some(Lateness { lag, newest })
        });
        timeline
    }

    /// The row's number in its partition, from 1.
    #[inline]
    pub fn number(&self, row: usize) -> u64 {
        self.rows_before + row as u64 + 1
    }

    /// The row's place in the whole input.
    #[inline]
    pub fn n(&self, row: usize) -> u64 {
        self.partition << PARTITION_SHIFT | self.number(row)
    }

    /// When the row joins and when it expires.
    #[inline]
    pub fn life(&self, row: usize) -> (Tick, Tick) {
        self.lives.get(row).copied().unwrap_or_else(|| {
            (self.number(row).into(), self.clock.expiry(self.number(row).into()))
        })
    }

    /// Whether the row is ever live before the last report.
    #[inline]
    pub fn is_ever_live(&self, row: usize) -> bool {
        let (joins, expires) = self.life(row);
        joins < expires && self.clock.until.is_none_or(|until| joins <= until)
    }
}
