//! Imports point one way: down the list of folders, and in no cycle of files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::support::repository;

const FOLDERS: [&str; 17] = [
    "cli",
    "jobs",
    "operators",
    "server",
    "writer",
    "runtime",
    "checkpoint",
    "connectors",
    "sink",
    "source",
    "net",
    "doubts",
    "front",
    "matrix",
    "query",
    "kernel",
    "model",
];

type Module = Vec<String>;

fn read(path: &Path, mut module: Module, sources: &mut BTreeMap<Module, String>) {
    module.extend(
        path.file_stem()
            .map(|stem| stem.to_string_lossy().into_owned())
            .filter(|stem| stem != "mod" && stem != "src"),
    );
    if path.is_dir() {
        path.read_dir()
            .unwrap()
            .for_each(|entry| read(&entry.unwrap().path(), module.clone(), sources));
    } else if path.extension().is_some_and(|extension| extension == "rs")
        && FOLDERS.contains(&&*module[0])
    {
        let text = std::fs::read_to_string(path).unwrap();
        let code = text
            .lines()
            .take_while(|line| *line != "#[cfg(test)]")
            .filter(|line| !line.trim().starts_with("//"));
        sources.insert(module, code.collect::<Vec<_>>().join("\n"));
    }
}

/// The files that the paths in a file lead to. A folder also depends on the files that it uses.
fn dependencies(module: &Module, sources: &BTreeMap<Module, String>) -> BTreeSet<Module> {
    let paths = sources[module]
        .split(|character: char| !character.is_alphanumeric() && !"_:".contains(character));
    let resolve = |path: &str| {
        let (head, rest) = path.split_once("::")?;
        let mut target = match head {
            "crate" => Vec::new(),
            "super" => module[..module.len() - 1].to_vec(),
            child => Some([&module[..], &[child.to_owned()]].concat())
                .filter(|child| sources.contains_key(child))?,
        };
        target.extend(rest.split("::").map(str::to_owned));
        (1..=target.len())
            .rev()
            .map(|length| target[..length].to_vec())
            .find(|file| sources.contains_key(file))
    };
    paths.filter_map(resolve).filter(|target| target != module).collect()
}

#[test]
fn imports_point_down_and_never_in_a_circle() {
    let mut sources = BTreeMap::new();
    ["src", "jobs", "operators"]
        .into_iter()
        .for_each(|folder| read(&repository(folder), Vec::new(), &mut sources));
    let mut graph: BTreeMap<_, _> =
        sources.keys().map(|module| (module.clone(), dependencies(module, &sources))).collect();
    assert!(graph.values().flatten().count() > 300, "too few imports were found");

    let height = |module: &Module| FOLDERS.iter().position(|folder| *folder == module[0]);
    for (module, targets) in &graph {
        targets.iter().for_each(|target| {
            assert!(height(target) >= height(module), "{module:?} uses {target:?}")
        });
    }
    while let Some(leaf) = graph
        .keys()
        .find(|&module| {
            graph[module].iter().all(|target| !graph.contains_key(target))
                || !graph.values().any(|targets| targets.contains(module))
        })
        .cloned()
    {
        graph.remove(&leaf);
    }
    assert!(graph.is_empty(), "these files are in cycles: {:?}", graph.keys());
}
