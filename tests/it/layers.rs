//! Data flows one way through the modules, as the architecture page says.

use std::fs;
use std::path::Path;

use crate::support::files;

const LAYERS: [&str; 13] = [
    "data", "format", "ops", "protocol", "plan", "error", "storage", "job", "stage", "actors",
    "cluster", "inspect", "runtime",
];
const PURE_LAYERS: usize = 5;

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
