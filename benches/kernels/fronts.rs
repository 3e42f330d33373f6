//! Skylines and layers without a window, and the SLS paper's experiments.

use skystream::Matrix;
use skystream::internals::*;

use crate::baselines::{chunked_nested_loop, hexagon, pareto_front};
use crate::measure::{DISTRIBUTIONS, Row, header, plan, points, scores, time};

const LATTICE_ROWS: usize = 5_000_000;
const FLOAT_ROWS: usize = 1_000_000;
const LAYER_ROWS: usize = 100_000;
const PAPER_ROWS: usize = 500_000;
const CHUNK: usize = 1000;

/// A peer that takes longer than this is given up.
const PATIENCE: u64 = 8;

/// The same classes by row, as the baselines like them, and by column, as the parser leaves them.
struct Classes<const D: usize> {
    maxima: [u16; D],
    rows: Vec<[u16; D]>,
    columns: [Vec<u16>; D],
}

impl<const D: usize> Classes<D> {
    fn new(maxima: [u16; D], rows: Vec<[u16; D]>) -> Self {
        Classes {
            maxima,
            columns: std::array::from_fn(|axis| rows.iter().map(|row| row[axis]).collect()),
            rows,
        }
    }

    fn generate(maxima: [u16; D], distribution: Distribution, rows: usize) -> Self {
        let classes = |point: &[f64]| {
            std::array::from_fn(|axis| discretize(point[axis], maxima[axis].into()) as u16)
        };
        Classes::new(maxima, points(distribution, D, rows).chunks(D).map(classes).collect())
    }

    /// Runs SLS, and returns the number of nodes in the skyline and of rows let through.
    fn sls(&self, chunk: usize, ties: bool) -> (usize, usize) {
        let domain = Domain::new(&self.maxima.map(|maximum| u64::from(maximum) + 1)).unwrap();
        let (mut lattice, mut kept) = (Btg::new(domain), 0);
        for start in (0..self.rows.len()).step_by(chunk) {
            let columns = self
                .columns
                .each_ref()
                .map(|column| &column[start..(start + chunk).min(column.len())]);
            lattice.filter(&columns, ties, |_| kept += 1);
        }
        (lattice.occupied(), kept)
    }
}

pub fn lattice() {
    fn workloads<const D: usize>(maxima: [u16; D]) -> [f64; 3] {
        DISTRIBUTIONS.map(|(distribution, name)| {
            let classes = Classes::generate(maxima, distribution, LATTICE_ROWS);
            let (sls, (nodes, _)) = time(|| classes.sls(CHUNK, false));
            let (nested, by_nested) = time(|| chunked_nested_loop(&classes.rows, CHUNK));
            let (peer, by_peer) = time(|| pareto_front(&classes.rows, PATIENCE));
            let (batch, by_batch) = time(|| hexagon(&classes.rows, maxima));
            assert_eq!([by_nested, by_peer.unwrap(), by_batch], [nodes; 3]);
            let per_row = sls * 1e9 / LATTICE_ROWS as f64;
            println!(
                "| {maxima:?} | {name} | {nodes} | {per_row:.2} | {:.1} | {:.1} | {:.1} |",
                nested / sls,
                peer / sls,
                batch / sls
            );
            peer / sls
        })
    }
    header(
        "domain | data | skyline nodes | SLS, ns a row | BNL / SLS | pareto_front / SLS | Hexagon / SLS",
    );
    let ratios = [
        workloads([1, 2, 2, 3]),
        workloads([2, 3, 7, 8, 4, 10]),
        workloads([13, 35, 70]),
        workloads([1, 5, 2560]),
    ]
    .concat();
    println!(
        "| geometric mean | | | | | {:.1} | |",
        ratios.iter().product::<f64>().powf(1.0 / 12.0)
    );
}

pub fn ties() {
    header("tied skyline rows | SLS, ns a row");
    for rows in [50_000, 500_000, LATTICE_ROWS] {
        let classes =
            Classes::new([2, 2], (0..rows).map(|row| [[0, 1], [1, 0]][row % 2]).collect());
        let (seconds, (_, kept)) = time(|| classes.sls(CHUNK, true));
        println!("| {kept} | {:.2} |", seconds * 1e9 / rows as f64);
    }
}

pub fn chunks() {
    fn sweep<const D: usize>(maxima: [u16; D]) {
        compare(&format!("{maxima:?}"), |distribution| {
            Classes::generate(maxima, distribution, PAPER_ROWS)
        });
    }
    /// The paper's own query. Counts have a heavy tail, so most tweets fall in the worst classes.
    fn tweets() {
        let classes = |point: &[f64]| {
            [(8, 3), (8, 3), (2, 4)]
                .into_iter()
                .zip(point)
                .map(|((power, worst), value)| {
                    discretize(1.0 - (1.0 - value).powi(power), worst) as u16
                })
                .collect::<Vec<_>>()
                .try_into()
                .unwrap()
        };
        compare("generated tweets", |distribution| {
            Classes::new(
                [3, 3, 4],
                points(distribution, 3, PAPER_ROWS).chunks(3).map(classes).collect(),
            )
        });
    }
    fn compare<const D: usize>(domain: &str, generate: impl Fn(Distribution) -> Classes<D>) {
        for (distribution, name) in DISTRIBUTIONS {
            let classes = generate(distribution);
            let (batch, _) = time(|| hexagon(&classes.rows, classes.maxima));
            for chunk in [10, 100, 1000, 10_000, 100_000] {
                let (sls, nested) = (
                    time(|| classes.sls(chunk, false)).0,
                    time(|| chunked_nested_loop(&classes.rows, chunk)).0,
                );
                println!(
                    "| {domain} | {name} | {chunk} | {:.2} | {:.2} | {:.2} |",
                    sls * 1e3,
                    nested * 1e3,
                    batch * 1e3
                );
            }
        }
    }
    header("domain | data | chunk | SLS, ms | BNL, ms | Hexagon, ms");
    sweep([1, 2, 2, 3]);
    sweep([2, 3, 7, 8, 4, 10]);
    sweep([13, 35, 70]);
    sweep([1, 5, 2560]);
    tweets();
}

pub fn floats() {
    fn workloads<const D: usize>() {
        for (distribution, name) in DISTRIBUTIONS {
            let points = points(distribution, D, FLOAT_ROWS);
            let matrix =
                Matrix::new(FLOAT_ROWS, D, |row, axis| Score::lowest(points[row * D + axis]));
            let (ours, size) =
                time(|| matrix.skyline().unwrap().into_iter().filter(|&wins| wins).count());
            let (peer, by_peer) = time(|| pareto_front(points.as_chunks::<D>().0, PATIENCE));
            assert!(by_peer.is_none_or(|found| found == size));
            println!(
                "| {D} | {name} | {size} | {:.2} | {}{:.1} |",
                ours * 1e3,
                if by_peer.is_some() { "" } else { "over " },
                peer / ours
            );
        }
    }
    header("d | data | skyline | ms | pareto_front / ours");
    workloads::<2>();
    workloads::<4>();
    workloads::<6>();
    workloads::<8>();
}

pub fn layers() {
    header("d | data | layers | ms");
    for (dimensions, (distribution, name)) in [2, 4]
        .into_iter()
        .flat_map(|dimensions| DISTRIBUTIONS.map(|distribution| (dimensions, distribution)))
    {
        let scores = scores(&points(distribution, dimensions, LAYER_ROWS));
        let plan = plan(
            dimensions,
            Goal::Layers { depth: None, top: None, parents: false },
            Removals::Never,
        )
        .for_last_result();
        let (seconds, layers) = time(|| {
            let (mut state, mut result) = (KeyState::new(&plan), Vec::new());
            scores
                .chunks(dimensions)
                .zip(0..)
                .for_each(|(scores, n)| state.insert(Row { n, scores, expires: NEVER }));
            state.result(&plan, &mut result).unwrap();
            result
                .iter()
                .map(|change| if let Change::Row(change) = change { change.layer } else { 0 })
                .max()
                .unwrap()
        });
        println!("| {dimensions} | {name} | {layers} | {:.1} |", seconds * 1e3);
    }
}

/// Writes the points of `floats` and `layers` as raw floats, for peers in other languages.
pub fn export_points() {
    let directory = std::path::PathBuf::from(
        std::env::var_os("POINTS_DIRECTORY").expect("set POINTS_DIRECTORY"),
    );
    for (dimensions, (distribution, name)) in [2, 4, 6, 8]
        .into_iter()
        .flat_map(|dimensions| DISTRIBUTIONS.map(|distribution| (dimensions, distribution)))
    {
        let bytes: Vec<u8> = points(distribution, dimensions, FLOAT_ROWS)
            .into_iter()
            .flat_map(f64::to_ne_bytes)
            .collect();
        std::fs::write(directory.join(format!("{name}{dimensions}.f64")), bytes).unwrap();
    }
}
