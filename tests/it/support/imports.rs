//! Which module of `src/` imports which, as far as the text shows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

use super::files;

/// The segments of a path below `crate`.
pub type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    /// By the name that each `use` brings in: its path as written.
    names: BTreeMap<String, Segments>,
    /// The paths that its own code uses. A `pub use` only passes a name on, and is not among them.
    paths: Vec<Segments>,
}

pub struct Imports(BTreeMap<Segments, Module>);

impl Imports {
    /// Leaves out comments and unit tests.
    pub fn read(source: &Path) -> Self {
        let comment = Regex::new(r"//.*").unwrap();
        let statement = Regex::new(r"(?m)^(pub(?:\([^)]*\))? )?use ([^;]*);").unwrap();
        let inline = Regex::new(r"\b[a-z_]+(?:::\w+)+").unwrap();
        let mut modules = BTreeMap::new();
        for file in files(source).iter().filter(|it| it.extension().is_some_and(|it| it == "rs")) {
            let name = file.strip_prefix(source).unwrap().with_extension("");
            let mut path =
                Vec::from_iter(name.iter().map(|part| part.to_string_lossy().into_owned()));
            path.pop_if(|last| last == "mod" || last == "lib");
            if path.iter().any(|part| part == "tests") {
                continue;
            }
            let text = std::fs::read_to_string(file).unwrap();
            let text = comment.replace_all(text.split("mod tests {").next().unwrap(), "");
            let mut module = Module::default();
            for found in statement.captures_iter(&text) {
                for (name, path) in expand(&found[2]) {
                    module.paths.extend(found.get(1).is_none().then(|| path.clone()));
                    module.names.insert(name, path);
                }
            }
            let code = statement.replace_all(&text, "");
            module.paths.extend(inline.find_iter(&code).map(|path| segments(path.as_str())));
            modules.insert(path, module);
        }
        Self(modules)
    }

    /// Follows a path, through any `use` on its way, to the module that defines what it names.
    fn resolve(&self, from: &[String], path: &[String]) -> Option<Segments> {
        let mut at = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(segment)].concat();
            match (segment.as_str(), self.0[&at].names.get(segment)) {
                ("crate", _) => at.clear(),
                ("super", _) => _ = at.pop(),
                ("self", _) => {}
                _ if self.0.contains_key(&child) => at = child,
                (_, Some(used)) if used[0] != *segment => {
                    return self.resolve(&at, &[used, &path[index + 1..]].concat());
                }
                _ => return (index > 0).then_some(at),
            }
        }
        Some(at)
    }

    /// Finds the imports that lie on a circle within a layer. In each folder, the modules that count
    /// are its `mod.rs`, its other files, and each of its subfolders as a whole.
    pub fn circles(&self, layer: &str) -> Vec<String> {
        // By folder: the imports between its modules, of which `mod.rs` has the empty name.
        let mut folders = BTreeMap::<&[String], BTreeSet<[String; 2]>>::new();
        for (from, module) in
            self.0.iter().filter(|(it, _)| it.first().is_some_and(|it| it == layer))
        {
            for to in module.paths.iter().filter_map(|path| self.resolve(from, path)) {
                let shared = from.iter().zip(&to).take_while(|(own, other)| own == other).count();
                if shared > 0 && *from != to {
                    let import =
                        [from, &to].map(|path| path.get(shared).cloned().unwrap_or_default());
                    folders.entry(&from[..shared]).or_default().insert(import);
                }
            }
        }
        let mut found = Vec::new();
        for (folder, mut imports) in folders {
            // An import on a circle has another before it and another after it.
            loop {
                let all = imports.clone();
                imports.retain(|[from, to]| {
                    all.iter().any(|it| it[1] == *from) && all.iter().any(|it| it[0] == *to)
                });
                if imports.len() == all.len() {
                    break;
                }
            }
            let folder = folder.join("/");
            found.extend(
                imports.iter().map(|[from, to]| format!("{folder}/{from} imports {folder}/{to}")),
            );
        }
        found
    }
}

fn segments(path: &str) -> Segments {
    path.split("::").map(|segment| segment.trim().to_owned()).collect()
}

/// Lists the names that a `use` brings in, each with its path.
fn expand(tree: &str) -> Vec<(String, Segments)> {
    let (mut all, mut prefixes, mut rest) = (Vec::new(), vec![String::new()], tree);
    while !rest.is_empty() {
        let (text, after) = rest.split_at(rest.find(['{', '}', ',']).unwrap_or(rest.len()));
        let whole = prefixes.last().unwrap().clone() + text.trim();
        if after.starts_with('{') {
            prefixes.push(whole);
        } else if !text.trim().is_empty() {
            let (path, alias) =
                whole.split_once(" as ").map_or((&*whole, None), |it| (it.0, Some(it.1)));
            let path = segments(path.trim_end_matches("::self"));
            all.push((alias.unwrap_or(path.last().unwrap()).to_owned(), path));
        }
        prefixes.pop_if(|_| after.starts_with('}'));
        rest = after.get(1..).unwrap_or_default();
    }
    all
}
