//! The bundled jobs against their golden outputs.

use std::fs;

use crate::support::{Sandbox, repository};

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
