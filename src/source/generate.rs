//! Seeded test data in the three distributions of Börzsönyi, Kossmann and Stocker.

use std::io::{self, Write};

use jiff::Timestamp;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

/// 2026-01-01T00:00:00Z, in nanoseconds.
const START: i128 = 1_767_225_600_000_000_000;

const HASHTAGS: [&str; 5] = ["pyeongchang2018", "olympics", "olympia2018", "teamgermany", "monday"];
const LANGUAGES: [&str; 4] = ["en", "de", "ko", "es"];

/// How the attributes of a row relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Distribution {
    /// Independent.
    Ind,
    /// Correlated: good in one, good in all.
    Corr,
    /// Anti-correlated: good in one, bad in another.
    Anti,
}

/// The form of generated rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum GeneratedFormat {
    /// With a header.
    Csv,
    /// One object a line.
    Jsonl,
    /// Twitter v1.1 lines, whose counts and hashtags follow the attributes.
    Tweets,
}

/// An endless supply of points in the unit cube.
pub struct Generator {
    random: ChaCha8Rng,
    distribution: Distribution,
    point: Vec<f64>,
}

impl Generator {
    /// The same seed gives the same points on every platform.
    pub fn new(distribution: Distribution, dimensions: usize, seed: u64) -> Generator {
        let random = ChaCha8Rng::seed_from_u64(seed);
        Generator { random, distribution, point: vec![0.0; dimensions] }
    }

    /// The next point, in [0, 1) in every dimension.
    pub fn point(&mut self) -> &[f64] {
        let dimensions = self.point.len();
        if self.distribution == Distribution::Ind {
            self.point.fill_with(|| self.random.random());
            return &self.point;
        }
        // Start on the diagonal, then trade between neighbouring dimensions, which keeps the sum.
        let is_anti = self.distribution == Distribution::Anti;
        loop {
            let centre = if is_anti { 0.25 + self.peak(12) / 2.0 } else { self.peak(dimensions) };
            let room = centre.min(1.0 - centre);
            self.point.fill(centre);
            // Past a dozen dimensions, a point with full trades would almost never land in the cube.
            let room = if dimensions > 12 { room / 2.0 } else { room };
            for dimension in 0..dimensions {
                let amount = room * (2.0 * self.peak(if is_anti { 1 } else { 12 }) - 1.0);
                self.point[dimension] += amount;
                self.point[(dimension + 1) % dimensions] -= amount;
            }
            if self.point.iter().all(|value| (0.0..1.0).contains(value)) {
                return &self.point;
            }
        }
    }

    /// The mean of `draws` uniform values. More draws give a narrower peak around 0.5.
    fn peak(&mut self, draws: usize) -> f64 {
        (0..draws).map(|_| self.random.random::<f64>()).sum::<f64>() / draws as f64
    }
}

/// What to generate.
pub struct Recipe {
    /// How the attributes relate.
    pub distribution: Distribution,
    /// For each attribute, its greatest whole value, or `None` for a float.
    pub attributes: Vec<Option<u64>>,
    /// The number of rows.
    pub rows: u64,
    /// The seed.
    pub seed: u64,
    /// Rows per second of generated time.
    pub rate: f64,
    /// The output format.
    pub form: GeneratedFormat,
}

/// Maps a value in `[0, 1)` to a whole number from 0 to `maximum`, in equal steps.
pub fn discretize(value: f64, maximum: u64) -> u64 {
    ((value * (maximum as f64 + 1.0)) as u64).min(maximum)
}

impl Recipe {
    /// The time of the row numbered `id`, unless that is past the year 9999.
    pub fn time(&self, id: u64) -> Option<Timestamp> {
        let offset = id.saturating_sub(1) as f64 * (1e9 / self.rate);
        let nanoseconds = (offset < 2.5e20).then(|| START + offset.round() as i128)?;
        Timestamp::from_nanosecond(nanoseconds).ok()
    }

    /// Writes the rows.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut generator = Generator::new(self.distribution, self.attributes.len(), self.seed);
        if self.form == GeneratedFormat::Csv {
            let names: Vec<_> = (1..=self.attributes.len()).map(|n| format!("a{n}")).collect();
            writeln!(out, "id,time,{}", names.join(","))?;
        }
        for id in 1..=self.rows {
            let (point, time) = (generator.point(), self.time(id).unwrap_or(Timestamp::MAX));
            match self.form {
                GeneratedFormat::Csv => write!(out, "{id},{time}")?,
                GeneratedFormat::Jsonl => write!(out, r#"{{"id":{id},"time":"{time}""#)?,
                GeneratedFormat::Tweets => write_tweet(out, id, time, point)?,
            }
            for ((column, &value), maximum) in (1..).zip(point).zip(&self.attributes) {
                match self.form {
                    GeneratedFormat::Csv => out.write_all(b",")?,
                    _ => write!(out, r#","a{column}":"#)?,
                }
                match *maximum {
                    Some(maximum) => write!(out, "{}", discretize(value, maximum))?,
                    None => write!(out, "{value}")?,
                }
            }
            out.write_all(if self.form == GeneratedFormat::Csv { b"\n" } else { b"}\n" })?;
        }
        Ok(())
    }
}

/// Writes a tweet but for its closing brace. Lower attributes make it better: more statuses,
/// more followers, an earlier hashtag, more likes.
fn write_tweet(out: &mut impl Write, id: u64, time: Timestamp, point: &[f64]) -> io::Result<()> {
    let merit = |dimension: usize| 1.0 - point[dimension % point.len()];
    let count = |dimension, most: f64| (merit(dimension).powi(8) * most) as u64;
    let (statuses, followers, likes) = (count(0, 3e5), count(1, 2e6), count(3, 5e4));
    let hashtag = HASHTAGS[discretize(1.0 - merit(2).powi(2), 4) as usize];
    let (language, user) = (LANGUAGES[(id % 4) as usize], id * 7919 % 100_000);
    let (verified, retweets) = (followers > 1_000_000, count(4, 1e4));
    let created = time.strftime("%a %b %d %H:%M:%S +0000 %Y");
    write!(
        out,
        r#"{{"created_at":"{created}","id":{id},"id_str":"{id}","text":"Generated tweet {id} #{hashtag}","lang":"{language}","#
    )?;
    write!(
        out,
        r#""user":{{"screen_name":"generated_{user}","verified":{verified},"followers_count":{followers},"statuses_count":{statuses}}},"#
    )?;
    write!(
        out,
        r#""favorite_count":{likes},"retweet_count":{retweets},"entities":{{"hashtags":[{{"text":"{hashtag}"}}]}},"#
    )?;
    write!(out, r#""timestamp_ms":"{}""#, time.as_millisecond())
}

/// The recordings that the bundled jobs replay. They are generated when they are opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Sample {
    /// 20,000 tweets, ten a second.
    Tweets,
    /// 200 sensors, each reporting temperature and humidity every minute for half an hour.
    Sensors,
}

impl Sample {
    /// The whole recording.
    pub fn bytes(self) -> io::Result<Vec<u8>> {
        let mut recording = Vec::new();
        match self {
            Sample::Tweets => Recipe {
                distribution: Distribution::Anti,
                attributes: vec![None; 5],
                rows: 20_000,
                seed: 2018,
                rate: 10.0,
                form: GeneratedFormat::Tweets,
            }
            .write(&mut recording)?,
            Sample::Sensors => write_sensors(&mut recording)?,
        }
        Ok(recording)
    }
}

/// Each sensor starts at a random temperature and humidity, and its readings take a random walk from there.
fn write_sensors(out: &mut impl Write) -> io::Result<()> {
    let mut climates = Generator::new(Distribution::Ind, 2, 7);
    let climate = |point: &[f64]| [18.0 + 14.0 * point[0], 30.0 + 40.0 * point[1]];
    let mut readings: Vec<[f64; 2]> = (0..200).map(|_| climate(climates.point())).collect();
    let mut drift = Generator::new(Distribution::Ind, 2, 8);
    writeln!(out, "sensor,time,temp,humidity")?;
    for report in 0..30 * readings.len() {
        let (sensor, step) = (report % readings.len(), drift.point());
        let [temp, humidity] = &mut readings[sensor];
        *temp += 2.0 * (step[0] - 0.5);
        *humidity += 4.0 * (step[1] - 0.5);
        let time = Timestamp::from_nanosecond(START + report as i128 * 300_000_000)
            .unwrap_or(Timestamp::MAX);
        writeln!(out, "s{sensor:03},{time},{temp:.1},{humidity:.1}")?;
    }
    Ok(())
}
