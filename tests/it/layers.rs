//! Data flows one way through the modules, as the architecture page says.

use std::fs;
use std::path::Path;

use crate::support::imports::Imports;
use crate::support::{Project, files};

const LAYERS: [&str; 13] = [
    "data", "format", "ops", "protocol", "plan", "error", "storage", "job", "stage", "actors",
    "cluster", "inspect", "runtime",
];
const PURE_LAYERS: usize = 5;
/// The layers in which no modules import each other.
const WITHOUT_CIRCLES: &[&str] = &[
    "data", "format", "protocol", "plan", "job", "inspect", "cli", "web", "storage", "ops",
    "stage", "actors", "cluster", "runtime",
];

#[test]
fn a_module_names_only_earlier_ones_and_the_pure_ones_no_disk_clock_or_thread() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (rank, layer) in LAYERS.iter().enumerate() {
        let own =
            [files(&source.join(layer)), files(&source.join(layer).with_extension("rs"))].concat();
        assert!(!own.is_empty(), "there is no module {layer}");
        let mut forbidden: Vec<String> =
            LAYERS[rank + 1..].iter().map(|later| format!("crate::{later}::")).collect();
        if rank < PURE_LAYERS {
            forbidden.extend(["std::fs", "std::thread", "::now()", "tokio::"].map(String::from));
        }
        let homes = [("actix::", "actors"), ("timely::", "cluster"), ("object_store::", "storage")];
        forbidden.extend(homes.iter().filter(|it| it.1 != *layer).map(|it| it.0.to_owned()));
        for file in own {
            let text = fs::read_to_string(&file).unwrap();
            let found = forbidden.iter().find(|name| text.contains(*name));
            assert_eq!(found, None, "in {}", file.display());
        }
    }
}

#[test]
fn the_command_and_its_dashboard_use_only_what_the_library_exports() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in ["cli", "web"].iter().flat_map(|layer| files(&source.join(layer))) {
        let text = fs::read_to_string(&file).unwrap();
        let paths = LAYERS
            .iter()
            .flat_map(|it| ["crate", "joinflow"].map(|root| format!("{root}::{it}::")));
        assert_eq!(
            paths.into_iter().find(|path| text.contains(path)),
            None,
            "in {}",
            file.display()
        );
    }
}

#[test]
fn no_modules_of_a_layer_import_each_other() {
    let imports = Imports::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let circles = Vec::from_iter(WITHOUT_CIRCLES.iter().flat_map(|layer| imports.circles(layer)));
    assert!(circles.is_empty(), "{}", circles.join("\n"));
}

#[test]
fn a_circle_is_found_through_a_re_export_and_a_subfolder() {
    let project = Project::new();
    project.write("lib.rs", "mod top;").write("top/mod.rs", "pub use a::{self, A};");
    project.write("top/a.rs", "use super::b::{c::C, D};").write("top/b/mod.rs", "pub struct D;");
    let circles = |text| Imports::read(&project.write("top/b/c.rs", text).path("")).circles("top");
    assert_eq!(circles("use super::D; // Not crate::top::A."), [""; 0]);
    assert_eq!(
        circles("fn f(a: crate::top::A) {}"),
        ["top/a imports top/b", "top/b imports top/a"]
    );
}
