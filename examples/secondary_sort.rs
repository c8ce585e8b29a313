//! Cuts each visitor's clicks into visits. The reducer gets them in order of time, in whatever order
//! and files they came. The topology is TOML that names the program's code.
//!
//! `cargo run --example secondary_sort`

use std::cmp::Ordering;

use joinflow::{CodeError, Mapper, Output, Partitioner, Reducer, Row, Settings, Topology, Type};
use serde::{Deserialize, Serialize};

const TOPOLOGY: &str = r#"
[source.log]
path = "examples/secondary_sort/data"

[map.clicks]
input = "log"
mapper = "page_of_url"

[aggregate.visits]
input = "clicks"
group_by = ["shop", "visitor"]
partitioner = "by_shop"
reducer = "visits"

[sink.out]
input = "visits"
path = 'OUTPUT'
sort_by = ["visitor", "start"]
"#;

/// A longer pause, in seconds, ends a visit.
const PAUSE: i64 = 30 * 60;

struct PageOfUrl;

impl Mapper for PageOfUrl {
    const COLUMNS: &[(&str, Type)] = &[
        ("shop", Type::Integer),
        ("visitor", Type::Text),
        ("second", Type::Integer),
        ("page", Type::Text),
    ];

    fn map(&self, row: Row, out: &mut Output) -> Result<(), CodeError> {
        let url: &str = row.get("url")?;
        let path = url.split_once('?').map_or(url, |(path, _)| path);
        let (_, page) = path.rsplit_once('/').ok_or("the URL has no path")?;
        let (shop, second): (i64, i64) = (row.get("shop")?, row.get("second")?);
        Ok(out.emit((shop, row.get::<&str>("visitor")?, second, page))?)
    }
}

/// Keeps all of a shop's visitors on one worker.
struct ByShop;

impl Partitioner for ByShop {
    fn partition(&self, key: Row, workers: usize) -> usize {
        key.get::<i64>("shop").map_or(0, |shop| shop.unsigned_abs() as usize % workers)
    }
}

#[derive(Serialize, Deserialize)]
struct Click {
    second: i64,
    page: String,
}

struct Visits;

impl Reducer for Visits {
    type Value = Click;
    const COLUMNS: &[(&str, Type)] = &[("start", Type::Integer), ("pages", Type::Text)];

    fn value(&self, row: Row) -> Result<Click, CodeError> {
        Ok(Click { second: row.get("second")?, page: row.get("page")? })
    }

    fn order(&self, a: &Click, b: &Click) -> Ordering {
        a.second.cmp(&b.second)
    }

    fn reduce(&self, _: Row, clicks: &[Click], out: &mut Output) -> Result<(), CodeError> {
        for visit in clicks.chunk_by(|a, b| b.second.saturating_sub(a.second) <= PAUSE) {
            let pages: Vec<&str> = visit.iter().map(|click| click.page.as_str()).collect();
            out.emit((visit[0].second, pages.join(" > ")))?;
        }
        Ok(())
    }
}

fn find_visits(output: &str) -> joinflow::Result<()> {
    let text = TOPOLOGY.replace("OUTPUT", output);
    let topology = Topology::from_text(&text, env!("CARGO_MANIFEST_DIR"))
        .with_mapper("page_of_url", PageOfUrl)
        .with_partitioner("by_shop", ByShop)
        .with_reducer("visits", Visits);
    joinflow::run(&topology, &Settings::default()).map(drop)
}

fn main() -> joinflow::Result<()> {
    find_visits("-")
}

#[test]
fn it_puts_each_visitors_clicks_in_order() -> Result<(), CodeError> {
    let folder = tempfile::tempdir()?;
    let output = folder.path().join("visits.csv");
    find_visits(&output.to_string_lossy())?;
    let expected = "shop,visitor,start,pages
1,ann,10,home > search > cart
1,ann,4000,orders
2,bob,20,home > help
";
    assert_eq!(std::fs::read_to_string(output)?, expected);
    Ok(())
}
