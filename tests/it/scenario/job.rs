//! A scenario's flags as a job file.

use super::expression::listed;
use super::{Decision, Feed, Goal, Lateness, Rule, Scenario, Style, TARGET, Term, Window};

type Key = (&'static str, Option<String>);

impl Scenario {
    /// The job file, but for `emit` and how it is run.
    pub fn job(&self) -> String {
        let command = match self.goal {
            _ if self.grid.is_some() && self.decision.is_none() => "measure",
            Goal::Skyline { .. } => "skyline",
            Goal::Layers { .. } => "layers",
            Goal::Groups { .. } => "groups",
            Goal::Why { .. } => "why",
        };
        let always = [
            ("command", text(command)),
            ("inputs", text(self.input_name())),
            ("query", text(self.query.text())),
        ];
        let line = |(key, value)| format!("{key} = {value}\n");
        let job: String = always.into_iter().chain(self.flags()).map(line).collect();
        let last = format!("c{}", self.query.terms.len() - 1);
        if self.looks_up {
            job.replace(&last, &format!("tab.{last}"))
                + &format!("lookup = 'tab.jsonl on name = {last}'\n")
        } else {
            job
        }
    }

    /// The flags that are given, with their values in TOML.
    pub fn flags(&self) -> Vec<(&'static str, String)> {
        let (stages, formulas) = (&self.stages, &self.formulas);
        let switches = [
            ("time", stages.time, "t"),
            ("latest-by", stages.latest_by, &listed(&formulas.latest_by)),
            ("where", stages.filters, &formulas.condition.to_string()),
            ("missing", stages.skips_missing, "skip"),
            ("on-error", stages.skips_bad, "skip"),
            ("by", stages.by, &listed(&formulas.by)),
        ];
        let switches = switches.map(|(key, is_on, value)| (key, is_on.then(|| text(value))));
        let lets: Vec<String> =
            self.lets().iter().map(|(name, expr)| text(format!("{name} = {expr}"))).collect();
        let computed = [
            ("let", (!lets.is_empty()).then(|| format!("[{}]", lets.join(", ")))),
            ("thousands", (self.style == Style::Money).then(|| "true".to_owned())),
            ("as-is", self.as_is.then(|| "true".to_owned())),
            ("per", formulas.per.as_ref().map(text)),
            ("probability", formulas.probability.as_ref().map(text)),
            ("threshold", self.threshold.map(str::to_owned)),
            ("aggregate", self.aggregate.map(text)),
            ("having", formulas.having.as_ref().map(text)),
        ];
        let keys = self.goal_keys().into_iter().chain(self.window_keys()).chain(switches);
        keys.chain(computed)
            .chain(self.acting_keys())
            .chain(self.grid_keys())
            .filter_map(|(key, value)| Some((key, value?)))
            .collect()
    }

    fn goal_keys(&self) -> Vec<Key> {
        let switch = |is_on: bool| is_on.then(|| "true".to_owned());
        match self.goal {
            Goal::Skyline { band, ties } => vec![("band", number(band)), ("ties", ties.map(text))],
            Goal::Layers { depth, top, parents } => {
                vec![("depth", number(depth)), ("top", number(top)), ("parents", switch(parents))]
            }
            Goal::Groups { k, count, best } => {
                vec![("k", number(Some(k))), ("count", switch(count)), ("best", number(best))]
            }
            Goal::Why { at } => {
                let moment = |at| match self.stages.window {
                    Window::Rows { .. } => text(at),
                    Window::Time { .. } => text(jiff::Timestamp::from_second(at).unwrap()),
                };
                vec![("target", Some(text(TARGET))), ("at", at.map(moment))]
            }
        }
    }

    fn grid_keys(&self) -> Vec<Key> {
        let worst = |term: &Term| if let Rule::Max(_) = term.rule { 0 } else { 4 };
        let reference = Vec::from_iter(self.query.terms.iter().map(worst));
        let reference = ("reference", self.grid.map(|_| format!("{reference:?}")));
        let merits = "contribution() as gain, crowding() as room, compromise() as far";
        match self.decision {
            Some(Decision::Within(margin)) => vec![("within", Some(text(margin)))],
            Some(Decision::Merits) => vec![reference, ("select", Some(text(merits)))],
            None => vec![reference],
        }
    }

    fn acting_keys(&self) -> Vec<Key> {
        let acting = &self.acting;
        let list = |items: Vec<String>| (!items.is_empty()).then(|| text(items.join(", ")));
        let hold = if let Feed::Members { hold } = acting.feed { hold } else { None };
        vec![
            ("select", list(acting.select.iter().map(ToString::to_string).collect())),
            ("sort", list(acting.sort.iter().map(|(item, way)| format!("{item}{way}")).collect())),
            ("limit", number(acting.limit)),
            ("pick", number(acting.pick)),
            ("weights", list(acting.weights.iter().map(ToString::to_string).collect())),
            ("hold", hold.map(seconds)),
        ]
    }

    fn window_keys(&self) -> Vec<Key> {
        match self.stages.window {
            Window::Rows { size, chunk } => {
                vec![("window-rows", number(size)), ("chunk", number(chunk))]
            }
            Window::Time { size, slide, lateness } => {
                let lateness = lateness.map(|lateness| match lateness {
                    Lateness::Seconds(value) => seconds(value),
                    Lateness::All => text("all"),
                });
                if self.tumble().is_some() {
                    return vec![("tumble", Some(seconds(size))), ("lateness", lateness)];
                }
                vec![
                    ("window", Some(seconds(size))),
                    ("slide", slide.map(seconds)),
                    ("lateness", lateness),
                ]
            }
        }
    }
}

fn text(value: impl std::fmt::Display) -> String {
    format!("\"{value}\"")
}

fn seconds(value: i64) -> String {
    format!("'{value}s'")
}

fn number(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}
