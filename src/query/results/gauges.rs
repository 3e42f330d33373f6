//! The size and the hypervolume of skylines, for `measure`.

use std::sync::Arc;

use foldhash::HashMap;

use super::costs::Ranges;
use super::measures::{Measures, push_box, volume};
use crate::kernel::hypervolume::RunningVolume;
use crate::model::{Datum, Error, Interrupt, Measured, Number, Ranked};

/// Estimated bytes for a key's gauge, apart from its boxes.
const GAUGE_BYTES: usize = 400;

/// How the volumes of one query are measured.
#[derive(Clone)]
pub struct Ruler {
    measures: Arc<Measures>,
    reference: Vec<Number>,
    /// The widths by which `--normalize` divides each volume. Empty without that flag.
    widths: Vec<f64>,
    /// The reference in the fields' own terms, if the job has chosen it.
    pub shown: Option<Arc<[Datum<'static>]>>,
    interrupt: Interrupt,
}

impl Ruler {
    /// A ruler for a job that has `--reference`, and no `--normalize`.
    pub fn given(measures: &Arc<Measures>, interrupt: &Interrupt) -> Ruler {
        let reference = measures.reference.clone().unwrap_or_default();
        let (measures, interrupt) = (measures.clone(), interrupt.clone());
        Ruler { measures, reference, widths: Vec::new(), shown: None, interrupt }
    }

    /// Takes the reference from the `ranges` of the final fronts, unless it is given. With `normalizes`, takes the
    /// scale from them too.
    pub fn fitted(self, ranges: &Ranges, normalizes: bool) -> Ruler {
        Ruler {
            reference: self.measures.reference.clone().unwrap_or_else(|| ranges.reference()),
            widths: if normalizes { ranges.widths().collect() } else { Vec::new() },
            ..self
        }
    }

    pub fn reference(&self) -> &[Number] {
        &self.reference
    }

    /// Measures one key's whole skyline.
    pub fn measure<R: Ranked>(&self, rows: &[&R]) -> Result<Measured, Error> {
        let costs = rows.iter().map(|row| self.measures.costs(row.scores()));
        Ok(self.reading(rows.len() as u64, volume(costs, &self.reference, &self.interrupt)?))
    }

    fn reading(&self, size: u64, volume: f64) -> Measured {
        let volume = self.widths.iter().fold(volume, |volume, width| volume / width);
        Measured { size, volume, reference: self.shown.clone() }
    }
}

/// Follows the skyline of each key of one query through its changes.
#[derive(Default)]
pub struct Gauges {
    keys: HashMap<Box<[u8]>, Gauge>,
    pub bytes: usize,
}

struct Gauge {
    size: u64,
    boxes: RunningVolume,
    volume: f64,
}

impl Gauges {
    /// Takes in the changes of a key's skyline. Each is a row, and whether the row enters. Returns whether the size
    /// or the volume has changed.
    pub fn update<'a, R: Ranked + 'a>(
        &mut self,
        key: &[u8],
        changes: impl Iterator<Item = (&'a R, bool)>,
        ruler: &Ruler,
    ) -> Result<bool, Error> {
        let (key, mut gauge) = self.keys.remove_entry(key).unwrap_or_else(|| {
            self.bytes += GAUGE_BYTES;
            let boxes = RunningVolume::new(ruler.reference.len());
            (key.into(), Gauge { size: 0, boxes, volume: 0.0 })
        });
        self.bytes -= GAUGE_BYTES + gauge.boxes.bytes();
        let (mut sides, mut counts) = ([Vec::new(), Vec::new()], [0, 0]);
        for (row, enters) in changes {
            let (costs, side) = (ruler.measures.costs(row.scores()), usize::from(enters));
            push_box(costs, &ruler.reference, &mut sides[side]);
            counts[side] += 1;
        }
        let before = (gauge.size, gauge.volume);
        gauge.size = gauge.size + counts[1] - counts[0];
        gauge.volume = gauge.boxes.update(&sides[1], &sides[0], &ruler.interrupt)?;
        let (size, volume) = (gauge.size, gauge.volume);
        if size > 0 {
            self.bytes += GAUGE_BYTES + gauge.boxes.bytes();
            self.keys.insert(key, gauge);
        }
        Ok((size, volume) != before)
    }

    /// The present measure of a key's skyline.
    pub fn reading(&self, key: &[u8], ruler: &Ruler) -> Measured {
        let (size, volume) =
            self.keys.get(key).map_or((0, 0.0), |gauge| (gauge.size, gauge.volume));
        ruler.reading(size, volume)
    }
}
