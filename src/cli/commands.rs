//! The commands, their help, and the completions and manual that are made from it.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::builder::Str;
use clap::{Arg, ArgAction, ArgMatches, Args, value_parser};
use clap_complete::Shell;

use crate::jobs::description::job::Job;
use crate::jobs::description::options::{Command, QueryOptions};
use crate::jobs::running::columns::FLAGS;

const TEMPLATE: &str = "{before-help}{about}\n\n{usage-heading} {usage}\n\n{all-args}{after-help}";

const QUERY_HELP: &str = "\
Preferences, separated by commas:
  price min, rating max             lower or higher is better
  status min 0..2                   the same, over a declared range of whole numbers
  followers max buckets(100, 1000)  by class
  temp max step 0.5                 by floor(value / step)
  age around 30                     nearer is better; also `size between 40 and 60`
  tag in (a, b|c, others, d)        earlier in the list is better
  (a min, b min) then c max         c counts only between rows equal in a and b

An expression may stand for any field:
  likes / followers max             + - * / with spaces on both sides
  abs(temp - 21) min                abs sqrt ln log10 exp pow round floor least greatest
                                    if coalesce length lower contains concat split_part extract
                                    distance_km with_unit list_min list_max list_sum list_avg list_median
  count() max, avg(temp) max        with --per: count count_if sum avg min max first last median
                                    quantile stddev, and count(distinct x)

In --select and --sort, a row's place on its front: compromise() crowding() contribution()";

const SHORT_QUERY_HELP: &str = "\
Preferences: price min, rating max, age around 30, likes / followers max
For all flags and preferences, see --help.";

/// The flags that a beginner needs. The short help of `-h` shows only these.
const FIRST_FLAGS: &str = "query condition by time window latest_by select sort pick output to plot \
    k best depth top at along tolerance";

/// The flags whose values are joined if they are given several times.
const JOINED: [&str; 6] = ["query", "condition", "having", "by", "select", "sort"];

/// The commands that run a job of their own: what each gives, and an example.
const JOBS: [(Command, &str, &str); 6] = [
    (
        Command::Skyline,
        "The rows that no other row beats on every preference",
        "skyline hotels.csv -q 'price min, distance min'",
    ),
    (
        Command::Layers,
        "Each row with its layer; the skyline is layer 1",
        "layers hotels.csv -q 'price min, distance min' --top 5 --parents",
    ),
    (
        Command::Groups,
        "The sets of k rows that no other such set beats",
        "groups sensors.csv -q 'temp max, humidity min' -k 2 --time time --window 10m",
    ),
    (
        Command::Why,
        "Whether a row is in the skyline, and if not, what beats it",
        "why p5 hotels.csv -q 'price min, distance min'",
    ),
    (
        Command::Measure,
        "The size of the skyline, and the volume that it dominates",
        "measure hotels.csv -q 'price min, distance min' --reference 500,30",
    ),
    (
        Command::Compare,
        "What the skyline of NEW has lost and gained against that of OLD; status 4 if anything is lost",
        "compare old.csv new.csv -q 'time min, memory min' --tolerance 5%",
    ),
];

pub fn command() -> clap::Command {
    let inputs = || {
        Arg::new("INPUT").num_args(0..).value_parser(value_parser!(PathBuf)).help("Files to read in order, `-` for standard input (the default), or one address: http(s)://, ws(s)://, mqtt(s):// or kafka://")
    };
    let job = |(command, about, example): (Command, &'static str, &str)| {
        let id = (command == Command::Why).then(|| {
            Arg::new("ID").required(true).allow_negative_numbers(true).help("The id of the row")
        });
        let inputs = if command == Command::Compare {
            inputs().num_args(2).value_names(["OLD", "NEW"]).required(true).help("The two inputs")
        } else {
            inputs()
        };
        let base = subcommand(command.name(), about, example).args(id).arg(inputs);
        let base = base.after_help(SHORT_QUERY_HELP).after_long_help(QUERY_HELP);
        with_options(base, |flag| command.takes(&flag.get_id().as_str().replace('_', "-")))
    };
    let file = Arg::new("JOB").required(true).value_parser(value_parser!(PathBuf));
    let example = "run jobs/forest-fire.toml --window 5m";
    let run = subcommand("run", "Run a job file; flags and inputs override it", example)
        .arg(file.help("A TOML file with `command`, `inputs` and a key for each flag"))
        .arg(inputs().help("Inputs in place of the file's"));
    let about = "List the fields of an input, with their types, units and ranges";
    let columns = subcommand("columns", about, "columns hotels.csv").arg(inputs());
    let is_of_columns =
        |flag: &Arg| FLAGS.split_whitespace().any(|own| flag.get_long() == Some(own));
    let example = "generate --dist anti --dims 4 --rows 1000000 > points.csv";
    let generate = subcommand("generate", "Write seeded test data", example);
    let generate = super::generate::Options::augment_args(generate);
    // `-w` may stand before or after any command, so `generate` accepts it and ignores it.
    let ignored_workers = Arg::new("workers").short('w').long("workers").hide(true);
    let example = "completions bash > ~/.local/share/bash-completion/completions/skystream";
    let completions = subcommand("completions", "Write a shell's completion script", example);
    let shell = Arg::new("SHELL").required(true).value_parser(value_parser!(Shell));
    let about = "Keeps the Pareto front (skyline) of a stream up to date";
    let root = subcommand("skystream", about, "skyline hotels.csv -q 'price min, distance min'");
    with_options(root, |flag| flag.get_help_heading() == Some("Runtime"))
        .version(env!("CARGO_PKG_VERSION"))
        .after_help("Without a command, it replays a bundled stream of generated tweets.")
        .subcommands(JOBS.map(job))
        .subcommand(with_options(columns, is_of_columns))
        .subcommand(with_options(run, |_| true))
        .subcommand(generate.args(help_flags()).arg(ignored_workers))
        .subcommand(completions.arg(shell).args(help_flags()))
        .subcommand(subcommand("man", "Write the manual page", "man | man -l -").args(help_flags()))
}

fn subcommand(name: impl Into<Str>, about: &'static str, example: &str) -> clap::Command {
    clap::Command::new(name)
        .about(about)
        .before_help(format!("Example: skystream {example}"))
        .help_template(TEMPLATE)
        .disable_help_flag(true)
        .args_override_self(true)
        .max_term_width(120)
}

fn help_flags() -> [Arg; 2] {
    let help = "Print all help; -h without a file after it prints less";
    let short = Arg::new("short-help").long("short-help").action(ArgAction::HelpShort).hide(true);
    [
        Arg::new("help").long("help").action(ArgAction::HelpLong).help(help).hide_short_help(true),
        short,
    ]
}

/// Adds every option of a job. An option that is not `shown` is hidden from the help but still parsed, so that the job
/// can refuse it with a reason.
fn with_options(command: clap::Command, shown: impl Fn(&Arg) -> bool) -> clap::Command {
    let options = Job::augment_args(clap::Command::new(""));
    let flags = options.get_arguments().map(|flag| {
        let is_joined = JOINED.contains(&flag.get_id().as_str());
        let is_first = FIRST_FLAGS.split_whitespace().any(|first| flag.get_id() == first);
        let flag = flag.clone().hide(!shown(flag)).hide_short_help(!is_first);
        if is_joined { flag.action(ArgAction::Append) } else { flag }
    });
    command.args(flags).args(help_flags())
}

/// `-h` is timely's flag for the host file, but asks for help where no file follows it.
pub fn resolve_short_help(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let commands: Vec<OsString> =
        command().get_subcommands().map(|command| command.get_name().into()).collect();
    let flags = arguments.iter().take_while(|argument| *argument != "--").count();
    let is_no_file =
        |next: &OsString| next.as_encoded_bytes().starts_with(b"-") || commands.contains(next);
    let is_help =
        |&at: &usize| arguments[at] == "-h" && arguments.get(at + 1).is_none_or(is_no_file);
    if let Some(position) = (1..flags).find(is_help) {
        arguments[position] = "--short-help".into();
        if arguments.get(position + 1).is_some_and(|next| commands.contains(next)) {
            arguments.swap(position, position + 1);
        }
    }
    arguments
}

pub fn completions(matches: &ArgMatches, out: &mut dyn Write) -> io::Result<()> {
    // Generate into a buffer, because `clap_complete` panics if a write fails.
    let mut script = Vec::new();
    if let Some(&shell) = matches.get_one::<Shell>("SHELL") {
        clap_complete::generate(shell, &mut command(), "skystream", &mut script);
    }
    out.write_all(&script)
}

/// One page: the commands, and every flag.
pub fn manual(out: &mut dyn Write) -> io::Result<()> {
    let root = command();
    let example = |command: &clap::Command| {
        let (about, example) = (command.get_about()?, command.get_before_help()?);
        Some(format!("{}: {about}.\n{example}", command.get_name()))
    };
    let examples: Vec<String> = root.get_subcommands().filter_map(example).collect();
    let root = root.long_about(examples.join("\n\n")).mut_args(|flag| {
        let is_inner = flag.get_id() == "short-help";
        flag.hide(is_inner)
    });
    let page = clap_mangen::Man::new(root.after_help(QUERY_HELP.replace('\n', "\n\n")));
    page.render_title(out)?;
    page.render_name_section(out)?;
    writeln!(out, ".SH SYNOPSIS")?;
    writeln!(out, r"\fBskystream\fR [\fICOMMAND\fR] [\fIINPUT\fR]... [\fIOPTIONS\fR]")?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;
    page.render_extra_section(out)
}

/// Joins the values of each repeated flag in `JOINED`. For example, `--where a --where b` becomes `(a) and (b)`, and
/// `--by a --by b` becomes `a, b`.
pub fn join_repeated(matches: &ArgMatches, job: &mut Job) {
    let QueryOptions { preferences, condition, having, by, .. } = &mut job.query;
    let options =
        [preferences, condition, having, by, &mut job.output.select, &mut job.output.sort];
    for (flag, option) in JOINED.into_iter().zip(options) {
        let texts: Vec<String> = matches.get_many(flag).into_iter().flatten().cloned().collect();
        match flag {
            _ if texts.len() < 2 => {}
            "condition" | "having" => *option = Some(format!("({})", texts.join(") and ("))),
            _ => *option = Some(texts.join(", ")),
        }
    }
}

/// The flags that take one value and have been given several.
pub fn repeated_flags(arguments: &[OsString]) -> Vec<String> {
    let is_single = |flag: &Arg| {
        matches!(flag.get_action(), ArgAction::Set)
            && !flag.is_positional()
            && flag.get_num_args().is_none_or(|range| range.takes_values())
    };
    let collect = |flag: Arg| if is_single(&flag) { flag.action(ArgAction::Append) } else { flag };
    let collecting = command().mut_args(collect).mut_subcommands(|own| own.mut_args(collect));
    let Ok(matches) = collecting.try_get_matches_from(arguments) else { return Vec::new() };
    let (root, mut repeated) = (command(), Vec::new());
    let below =
        matches.subcommand().and_then(|(name, own)| Some((root.find_subcommand(name)?, own)));
    for (command, matches) in [(&root, &matches)].into_iter().chain(below) {
        for flag in command.get_arguments().filter(|flag| is_single(flag)) {
            let given = matches.get_raw_occurrences(flag.get_id().as_str());
            if given.is_some_and(|given| given.len() > 1) {
                let short = flag.get_short().map(|short| format!("-{short}"));
                repeated.extend(short.or(flag.get_long().map(|long| format!("--{long}"))));
            }
        }
    }
    repeated
}
