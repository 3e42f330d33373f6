//! The bundled jobs against their golden outputs, and the commands that the docs show.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::servers::Server;
use crate::support::{Running, Sandbox, repository};

#[test]
fn each_job_gives_its_golden_output() {
    for name in [
        "olympics",
        "forest-fire",
        "forest-fire-reliability",
        "trending-tweets",
        "trending-hashtags",
        "sensor-averages",
    ] {
        let golden = fs::read_to_string(repository(&format!("tests/golden/{name}.txt"))).unwrap();
        let job =
            Sandbox::with("job.toml", fs::read(repository(&format!("jobs/{name}.toml"))).unwrap());
        assert_eq!(job.run("run job.toml -w 3 --to table").ok().stdout, golden, "{name}");
    }
}

#[test]
fn no_command_replays_the_bundled_tweets() {
    let output = Sandbox::new().run("-w 8").ok().says(&["20,000 rows read", "your own recording"]);
    assert_eq!(output.stdout, include_str!("../golden/olympics.txt"));
}

/// In a `console` block, each `$` line is run, and the lines under it start its output.
#[test]
fn the_commands_in_the_readme_and_recipes_give_what_they_show() {
    let sandbox = Sandbox::new();
    for folder in ["examples", "jobs"] {
        for file in repository(folder).read_dir().unwrap().map(Result::unwrap) {
            sandbox.write(
                &format!("{folder}/{}", file.file_name().display()),
                fs::read(file.path()).unwrap(),
            );
        }
    }
    // A recipe's alert goes here, and nowhere else.
    let hook = Server::start(|mut call| {
        let mut body = vec![0; call.header("content-length").unwrap().parse().unwrap()];
        call.wire.read_exact(&mut body)?;
        call.reply("200 OK", "", [&body[..], b"\n"].concat())
    });
    let path = format!(
        "{}:{}",
        Path::new(env!("CARGO_BIN_EXE_skystream")).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let readme = [
        include_str!("../../README.md"),
        include_str!("../../docs/recipes.md"),
        include_str!("../../docs/queries.md"),
        include_str!("../../docs/doubts.md"),
    ]
    .concat()
    .replace("\\\n", "");
    let blocks = readme.split("```console").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let commands: Vec<&str> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(commands.len() >= 4);
    for (command, shown) in
        commands.into_iter().map(|text| text.split_once('\n').unwrap_or((text, "")))
    {
        let output = Running::new(
            Command::new("sh")
                .args(["-c", command])
                .current_dir(sandbox.path(""))
                .env("PATH", &path)
                .env("HOOK", format!("http://{}/", hook.address))
                .env("no_proxy", "*"),
        )
        .finish()
        .ok();
        assert!(
            output.stdout.starts_with(shown.trim_end().trim_end_matches('…')),
            "{command}\n{}",
            output.stdout
        );
    }
}
