//! Counts words with a mapper, a combiner, a reducer and a partitioner of its own.
//!
//! `cargo run --example word_count`

use joinflow::{
    CodeError, Combiner, Mapper, Output, Partitioner, Reducer, Row, Settings, Topology, Type,
};

struct Words;

impl Mapper for Words {
    const COLUMNS: &[(&str, Type)] = &[("word", Type::Text)];

    fn map(&self, row: Row, out: &mut Output) -> Result<(), CodeError> {
        let text = row.get::<Option<&str>>("text")?.unwrap_or_default().to_lowercase();
        for word in text.split(|letter: char| !letter.is_alphanumeric()) {
            if !word.is_empty() {
                out.emit((word,))?;
            }
        }
        Ok(())
    }
}

/// With it, a worker sends on one number for a word, however often it has seen the word.
struct Sum;

impl Combiner for Sum {
    type Value = i64;

    fn combine(&self, total: &mut i64, other: i64) {
        *total += other;
    }
}

struct Count;

impl Reducer for Count {
    type Value = i64;
    const COLUMNS: &[(&str, Type)] = &[("count", Type::Integer)];

    fn value(&self, _: Row) -> Result<i64, CodeError> {
        Ok(1)
    }

    fn reduce(&self, _: Row, counts: &[i64], out: &mut Output) -> Result<(), CodeError> {
        Ok(out.emit((counts.iter().sum::<i64>(),))?)
    }
}

struct ByFirstLetter;

impl Partitioner for ByFirstLetter {
    fn partition(&self, key: Row, workers: usize) -> usize {
        let word: &str = key.get("word").unwrap_or_default();
        word.chars().next().map_or(0, |letter| letter as usize % workers)
    }
}

fn count_words(output: &std::path::Path) -> joinflow::Result<()> {
    let topology = Topology::builder(env!("CARGO_MANIFEST_DIR"))
        .source("texts", "examples/word_count/data")
        .map("words", "texts")
        .mapper(Words)
        .aggregate("counts", "words", ["word"])
        .combiner(Sum)
        .partitioner(ByFirstLetter)
        .reducer(Count)
        .sink("commonest", "counts", output)
        .set("sort_by", ["count DESC", "word"])
        .set("limit", 5)
        .build()?;
    joinflow::run(&topology, &Settings::default()).map(drop)
}

fn main() -> joinflow::Result<()> {
    count_words("-".as_ref())
}

#[test]
fn it_finds_the_commonest_words() -> Result<(), CodeError> {
    let folder = tempfile::tempdir()?;
    count_words(&folder.path().join("words.csv"))?;
    let found = std::fs::read_to_string(folder.path().join("words.csv"))?;
    assert_eq!(found, "word,count\na,4\neasy,2\nfriend,2\nis,2\npenny,2\n");
    Ok(())
}
