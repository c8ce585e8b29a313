//! Runs a topology with the code that the `custom_*` shapes name.

use std::cmp::Ordering;

use joinflow::{
    CodeError, Columns, Combiner, Commit, Mapper, Output, Partitioner, Reducer, Row, Rows,
    Settings, Topology, Type,
};

/// The command has this allocator too, so the shapes differ only in their code.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

struct Shorten;

impl Mapper for Shorten {
    const COLUMNS: &[(&str, Type)] = &[("order_id", Type::Text), ("place", Type::Text)];

    fn map(&self, row: Row, out: &mut Output) -> Result<(), CodeError> {
        let (order, city): (&str, &str) = (row.get("order_id")?, row.get("city")?);
        Ok(out.emit((order, city.get(5..)))?)
    }
}

struct ShortenBatches;

impl Mapper for ShortenBatches {
    const COLUMNS: &[(&str, Type)] = Shorten::COLUMNS;

    fn map(&self, row: Row, out: &mut Output) -> Result<(), CodeError> {
        Shorten.map(row, out)
    }

    fn map_batch(&self, rows: &Rows, out: &mut Columns) -> Result<(), CodeError> {
        out.push(rows.get::<&str>("order_id")?)?;
        Ok(out.push(rows.get::<&str>("city")?.iter().map(|city| city.get(5..)))?)
    }
}

struct Totals;

impl Reducer for Totals {
    type Value = (i64, f64);
    const COLUMNS: &[(&str, Type)] = &[("payments", Type::Integer), ("total", Type::Float)];

    fn value(&self, row: Row) -> Result<(i64, f64), CodeError> {
        Ok((1, row.get("amount")?))
    }

    fn reduce(&self, _: Row, values: &[(i64, f64)], out: &mut Output) -> Result<(), CodeError> {
        Ok(out.emit(values[0])?)
    }
}

struct TotalsOfBatches;

impl Reducer for TotalsOfBatches {
    type Value = (i64, f64);
    const COLUMNS: &[(&str, Type)] = Totals::COLUMNS;

    fn value(&self, row: Row) -> Result<(i64, f64), CodeError> {
        Totals.value(row)
    }

    fn values(&self, rows: &Rows) -> Result<Vec<(i64, f64)>, CodeError> {
        Ok(rows.get::<f64>("amount")?.into_iter().map(|amount| (1, amount)).collect())
    }

    fn reduce(&self, key: Row, values: &[(i64, f64)], out: &mut Output) -> Result<(), CodeError> {
        Totals.reduce(key, values, out)
    }
}

impl Combiner for Totals {
    type Value = (i64, f64);

    fn combine(&self, into: &mut (i64, f64), other: (i64, f64)) {
        *into = (into.0 + other.0, into.1 + other.1);
    }
}

impl Partitioner for Totals {
    fn partition(&self, key: Row, _: usize) -> usize {
        key.get::<&str>(0).ok().and_then(|key| key.bytes().last()).unwrap_or(0).into()
    }
}

struct History;

impl Reducer for History {
    type Value = (f64, String);
    const COLUMNS: &[(&str, Type)] = &[("products", Type::Text)];

    fn value(&self, row: Row) -> Result<Self::Value, CodeError> {
        Ok((row.get("amount")?, row.get("product_id")?))
    }

    fn order(&self, a: &Self::Value, b: &Self::Value) -> Ordering {
        a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1))
    }

    fn reduce(&self, _: Row, orders: &[Self::Value], out: &mut Output) -> Result<(), CodeError> {
        let products: Vec<&str> = orders.iter().map(|(_, product)| product.as_str()).collect();
        Ok(out.emit((products.join(" "),))?)
    }
}

fn read_every_cell(commit: &mut Commit) -> Result<(), CodeError> {
    while let Some(row) = commit.next_row()? {
        for column in 0..row.columns().len() {
            std::hint::black_box(row.get::<&str>(column)?);
        }
    }
    Ok(())
}

fn main() -> Result<(), CodeError> {
    let topology = Topology::from_path(std::env::args_os().nth(1).ok_or("give a topology")?)?
        .with_mapper("shorten", Shorten)
        .with_mapper("shorten_batches", ShortenBatches)
        .with_reducer("totals", Totals)
        .with_reducer("totals_of_batches", TotalsOfBatches)
        .with_combiner("totals", Totals)
        .with_partitioner("last_digit", Totals)
        .with_reducer("history", History)
        .with_callback("read", read_every_cell);
    joinflow::run(&topology, &Settings::default())?;
    Ok(())
}
