//! The `generate` command.

use clap::{ArgGroup, ArgMatches, FromArgMatches, value_parser};

use super::log::print;
use crate::model::{Error, require};
use crate::source::generate::{Distribution, GeneratedFormat, Recipe};

const MAX_DIMENSIONS: u64 = 64;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("attributes").required(true).args(["domain", "dims"])))]
pub struct Options {
    /// How the attributes relate
    #[arg(long)]
    dist: Distribution,
    /// Whole-number attributes, each from 0 to its maximum
    #[arg(long, value_name = "MAX,MAX", value_delimiter = ',')]
    domain: Vec<u64>,
    /// This many float attributes in [0, 1)
    #[arg(long, value_name = "D", value_parser = value_parser!(u64).range(1..=MAX_DIMENSIONS))]
    dims: Option<u64>,
    /// The number of rows
    #[arg(long, value_name = "N")]
    rows: u64,
    /// The same seed gives the same rows
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
    /// Rows per second in the time column; the output is not paced
    #[arg(long, value_name = "PER_SECOND", default_value_t = 1000.0)]
    rate: f64,
    /// The format
    #[arg(long, value_name = "FORMAT", default_value = "csv")]
    to: GeneratedFormat,
}

pub fn run(matches: &ArgMatches) -> Result<u8, Error> {
    let Options { dist, domain, dims, rows, seed, rate, to } =
        Options::from_arg_matches(matches).map_err(|error| Error::usage(error.to_string()))?;
    let attributes = match dims {
        Some(dims) => vec![None; dims as usize],
        None => domain.into_iter().map(Some).collect(),
    };
    let recipe = Recipe { distribution: dist, attributes, rows, seed, rate, form: to };
    let is_narrow = recipe.attributes.len() as u64 <= MAX_DIMENSIONS;
    require(is_narrow, format!("--domain takes at most {MAX_DIMENSIONS} maxima"))?;
    require(
        rate > 0.0 && rate.is_finite() && recipe.time(rows).is_some(),
        "--rate must be above 0, and high enough for the last row to fall before the year 9999",
    )?;
    print(|mut out| recipe.write(&mut out))
}
