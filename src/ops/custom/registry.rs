//! Stores a program's code under the names that a topology uses. The types are erased, so that the
//! planner need not be generic.

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use super::output::Declared;
use super::steps::{self, Shuffled, Transform};
use super::{CodeError, Combiner, Commit, Mapper, Partitioner, Reducer};
use crate::ops::accumulate::Call;
use crate::ops::expr::Expr;

pub type Registry<T> = BTreeMap<String, Arc<T>>;
type Make<From, To> = Box<dyn Fn(From) -> To + Send + Sync>;

#[derive(Clone, Default)]
pub struct Code {
    pub mappers: Registry<Mapping>,
    pub reducers: Registry<Reducing>,
    pub combiners: Registry<Combining>,
    pub partitioners: Registry<dyn Partitioner>,
    pub callbacks: Registry<Callback>,
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Code").finish_non_exhaustive()
    }
}

/// The id lets the planner compare two types, and the name is for messages.
pub type ValueType = (TypeId, &'static str);

fn value_type<V: 'static>() -> ValueType {
    (TypeId::of::<V>(), type_name::<V>())
}

pub struct Mapping {
    pub columns: Declared,
    /// Builds the step, given the names of its input columns.
    pub step: Make<Arc<[String]>, Transform>,
}

pub struct Reducing {
    pub columns: Declared,
    pub value: ValueType,
    /// Builds the steps before and after the aggregate.
    pub steps: Make<Shuffled, [Transform; 2]>,
}

pub struct Combining {
    pub value: ValueType,
    /// Builds the call that keeps one value for each group, given its arguments.
    pub call: Make<Vec<Expr>, Call>,
}

type Deliver = dyn FnMut(&mut Commit) -> Result<(), CodeError> + Send;

pub struct Callback(Mutex<Box<Deliver>>);

impl Callback {
    pub fn call(&self, commit: &mut Commit) -> Result<(), CodeError> {
        // A panic ended the job that it happened in, and a later job may try again.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)(commit)
    }
}

impl Code {
    pub fn add_mapper<M: Mapper>(&mut self, name: &str, mapper: M) {
        let mapper = Arc::new(mapper);
        let step = Box::new(move |names| steps::map(mapper.clone(), names));
        self.mappers.insert(name.into(), Arc::new(Mapping { columns: M::COLUMNS, step }));
    }

    pub fn add_reducer<R: Reducer>(&mut self, name: &str, reducer: R) {
        let reducer = Arc::new(reducer);
        let steps = Box::new(move |shuffled: Shuffled| {
            let before = steps::encode(reducer.clone(), shuffled.clone());
            [before, steps::reduce(reducer.clone(), shuffled)]
        });
        let reducing = Reducing { columns: R::COLUMNS, value: value_type::<R::Value>(), steps };
        self.reducers.insert(name.into(), Arc::new(reducing));
    }

    pub fn add_combiner<C: Combiner>(&mut self, name: &str, combiner: C) {
        let combiner = Arc::new(combiner);
        let call = Box::new(move |args| Call::combining(combiner.clone(), args));
        let combining = Combining { value: value_type::<C::Value>(), call };
        self.combiners.insert(name.into(), Arc::new(combining));
    }

    pub fn add_callback(&mut self, name: &str, callback: Box<Deliver>) {
        self.callbacks.insert(name.into(), Arc::new(Callback(Mutex::new(callback))));
    }
}
