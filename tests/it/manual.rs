//! The manual: its examples give what they show, its links lead somewhere, and its page of flags is that of the help.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::servers::Server;
use crate::support::{Running, Sandbox, repository};

fn files(folder: &str) -> impl Iterator<Item = PathBuf> {
    repository(folder)
        .read_dir()
        .unwrap()
        .map(|file| file.unwrap().path())
        .filter(|path| path.is_file())
}

/// The path and the text of each page.
fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let paths = files("").chain(files("docs")).chain(files("docs/how-to"));
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

/// In a `console` block, each `$` line is run, and the lines under it start its output. A page's commands share a folder.
#[test]
fn the_commands_give_what_they_show() {
    // A recipe's alert goes here, and nowhere else.
    let hook = Server::start(|mut call| {
        let mut body = vec![0; call.header("content-length").unwrap().parse().unwrap()];
        call.wire.read_exact(&mut body)?;
        call.reply("200 OK", "", [&body[..], b"\n"].concat())
    });
    let programs = Path::new(env!("CARGO_BIN_EXE_skystream")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let mut commands = 0;
    for (page, text) in pages() {
        let (sandbox, text) = (Sandbox::new(), text.replace("\\\n", ""));
        for folder in ["examples", "jobs"] {
            for file in files(folder) {
                let name = file.file_name().unwrap().display();
                sandbox.write(&format!("{folder}/{name}"), fs::read(&file).unwrap());
            }
        }
        let blocks = text.split("```console").skip(1).map(|rest| rest.split_once("```").unwrap().0);
        for example in blocks.flat_map(|block| block.split("\n$ ").skip(1)) {
            let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
            let mut shell = Command::new("sh");
            shell.args(["-c", command]).current_dir(sandbox.path("")).env("PATH", &path);
            shell.env("HOOK", format!("http://{}/", hook.address)).env("no_proxy", "*");
            let output = Running::new(&mut shell).finish();
            assert!(
                output.status == 0
                    && output.stdout.starts_with(shown.trim_end().trim_end_matches('…')),
                "{}: {command}\n{}{}",
                page.display(),
                output.stdout,
                output.stderr
            );
            commands += 1;
        }
    }
    assert!(commands > 50);
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    let mut broken = Vec::new();
    for (page, text) in pages() {
        // Every second piece between backticks is code, also of a block.
        let prose = String::from_iter(text.split('`').step_by(2));
        let links = prose.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            if !target.exists() || !wanted.is_empty() && !has_heading() {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, Vec::<String>::new());
}

/// A flag or an argument as `--help` gives it, with the commands that have it so.
struct Flag {
    section: String,
    name: String,
    text: String,
    commands: Vec<&'static str>,
}

fn flags_of(command: &'static str) -> Vec<Flag> {
    let help = Sandbox::new().run(&format!("{command} --help")).ok().stdout;
    let (mut flags, mut section) = (Vec::<Flag>::new(), None);
    for line in help.lines().filter(|line| !line.trim().is_empty()) {
        let words = Vec::from_iter(line.split_whitespace()).join(" ");
        match (line.len() - line.trim_start().len(), &section) {
            (0, _) => section = words.strip_suffix(':').map(str::to_owned),
            (_, None) => {}
            (1..10, Some(section)) => flags.push(Flag {
                section: section.clone(),
                name: words,
                text: String::new(),
                commands: vec![command],
            }),
            _ => {
                let text = &mut flags.last_mut().unwrap().text;
                match &*words {
                    "Possible values:" => {}
                    // A default that follows a list of values belongs before the list.
                    _ if words.starts_with("[default") => {
                        text.insert_str(text.find('\n').unwrap_or(text.len()), &format!(" {words}"))
                    }
                    _ if words.starts_with("- ") => *text += &format!("\n{words}"),
                    _ => *text += &format!(" {words}"),
                }
            }
        }
    }
    flags
}

#[test]
fn the_page_of_flags_is_that_of_the_help() {
    let jobs = ["skyline", "layers", "groups", "why", "measure", "compare", "run"];
    let mut flags = Vec::<Flag>::new();
    for flag in jobs.into_iter().chain(["columns", "generate"]).flat_map(flags_of) {
        let is_same = |own: &&mut Flag| (&own.name, &own.text) == (&flag.name, &flag.text);
        match flags.iter_mut().find(is_same) {
            Some(same) => same.commands.extend(flag.commands),
            None => flags.push(flag),
        }
    }
    let mut page = String::from(
        "# Flags\n\n<!-- Made from --help by: SKYSTREAM_UPDATE=1 cargo test --test it manual:: -->\n\n\
         `skystream COMMAND --help` prints the flags of one command. A flag below that names no commands goes with\n\
         `skyline`, `layers`, `groups`, `why`, `measure`, `compare` and `run`. In a [job file](input-output.md#job-files),\n\
         a flag's long name is its key.\n",
    );
    while let Some(section) = flags.first().map(|flag| flag.section.clone()) {
        page += &format!("\n## {section}\n\n");
        for Flag { name, text, commands, .. } in flags.extract_if(.., |own| own.section == section)
        {
            let is_common = jobs.iter().all(|job| commands.contains(job));
            let only =
                if is_common { String::new() } else { format!(" ({})", commands.join(", ")) };
            let text = text.replace('<', "\\<").replace('*', "\\*").replace('\n', "\n  ");
            page += &format!("- `{name}`{only}:{text}\n");
        }
    }
    let path = repository("docs/flags.md");
    if std::env::var_os("SKYSTREAM_UPDATE").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == page,
        "docs/flags.md is outdated; its third line says how to update it"
    );
}
